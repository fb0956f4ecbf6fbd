"""The command line. Heavy imports wait until a command needs them, so that --help is instant."""

import gc
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from io import BufferedIOBase
from pathlib import Path
from typing import Annotated, cast

import typer
from typer import Argument, Option

from emstremo.errors import EmstremoError

# Without pretty exceptions: they can print local variables, and so messages.
app = typer.Typer(
    help="An emotional-support chat that shows its reasoning and lets you steer it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Model = Annotated[str | None, Option(help="chat (the default), paper, elicit, or a checkpoint folder.")]
Device = Annotated[str | None, Option(help="cuda, mps or cpu. By default the first that is present.")]
Region = Annotated[
    str | None, Option(help="Whose crisis lines to give: us, ca, uk, ie, au or eu. Also EMSTREMO_REGION.")
]
Exact = Annotated[bool, Option("--exact", help="For research: fp32, several times slower.")]
Data = Annotated[Path, Option(help="The data folder, or one file of dialogues; see docs/training.md.", exists=True)]


class Part(StrEnum):
    paper = "paper"
    chat = "chat"
    elicit = "elicit"
    labeller = "labeller"
    ranker = "ranker"
    guard = "guard"


class Ablation(StrEnum):
    emotion_to_response = "emotion_to_response"
    strategy_to_response = "strategy_to_response"
    strategy_to_emotion = "strategy_to_emotion"
    pretraining = "pretraining"
    other_emotions = "other_emotions"


class Preset(StrEnum):
    smoke = "smoke"
    cpu = "cpu"
    gpu = "gpu"
    gpu_blenderbot = "gpu-blenderbot"


@app.command()
def serve(
    model: Model = None,
    device: Device = None,
    region: Region = None,
    host: Annotated[str | None, Option(help="Address to listen on. By default this machine only.")] = None,
    port: Annotated[int | None, Option(help="By default GRADIO_SERVER_PORT, or 7860.", min=1, max=65535)] = None,
    share: Annotated[bool, Option("--share", help="Also get a public link, through Gradio's tunnel.")] = False,
    login: Annotated[str | None, Option(help="USER:PASSWORD, asked on every route.", envvar="EMSTREMO_LOGIN")] = None,
    browser: Annotated[bool, Option(help="Open the page when started from a terminal.")] = True,
) -> None:
    """Serve the page."""
    typer.echo("Loading the models. The first start downloads them.", err=True)
    with _starting():
        from emstremo.ui.models import Models
        from emstremo.ui.queue import Queue
        from emstremo.ui.server import launch

        page = launch(Models(model, device, region), Queue(), host, port, share, login, browser and sys.stdout.isatty())
    typer.echo(f"Emstremo is at {page.share_url or page.local_url}")
    page.block_thread()


@app.command()
def reply(
    file: Annotated[typer.FileBinaryRead, Argument(help="JSON Lines, or - for standard input.")] = "-",  # type: ignore[assignment]
    model: Model = None,
    raw: Annotated[bool, Option("--raw", help="For research: the paper's decoding, no guard, no filter.")] = False,
    device: Device = None,
    region: Region = None,
    exact: Exact = False,
) -> None:
    """Answer requests: one JSON line out for each line in."""
    with _starting():
        from emstremo.chat.batch import answer_lines
        from emstremo.chat.supporter import Emstremo

        supporter = Emstremo.load(model, device, region, raw, exact)
    failed = False
    for answer in answer_lines(supporter, cast(BufferedIOBase, file)):
        typer.echo(json.dumps(answer))
        failed |= "error" in answer
    raise typer.Exit(int(failed))


@app.command()
def graph(
    strategy: Annotated[str, Option(help="The strategy to show.")] = "Question",
    baseline: Annotated[str, Option(help="The strategy that it is compared with.")] = "Self-disclosure",
    out: Annotated[Path | None, Option("--out", "-o", help="The file to write. By default standard output.")] = None,
    form: Annotated[str | None, Option("--format", help="html, graphml or csv. By default the file's ending.")] = None,
    seeker: Annotated[list[str] | None, Option(help="A seeker emotion to show; repeat for more.")] = None,
    system: Annotated[list[str] | None, Option(help="A system emotion to show; repeat for more.")] = None,
    threshold: Annotated[float, Option(help="Leave out smaller differences.", min=0)] = 0.0,
    stable: Annotated[bool, Option("--stable", help="Only edges that hold when dialogues are resampled.")] = False,
    model: Model = None,
) -> None:
    """Write a transition graph (the paper's Figure 3)."""
    from emstremo.figures.export import export_graph
    from emstremo.figures.graph import Transitions
    from emstremo.labels import resolve_strategy
    from emstremo.model.checkpoint import find_checkpoint, read_transitions

    transitions = Transitions(*read_transitions(find_checkpoint(model)))
    built = transitions.graph(resolve_strategy(strategy), resolve_strategy(baseline), seeker, system, threshold, stable)
    text = export_graph(built, form or (out.suffix[1:] if out else "csv"))
    if out:
        out.write_text(text, encoding="utf-8")
    else:
        typer.echo(text.encode(), nl=False)


@app.command()
def train(
    data: Data,
    part: Annotated[Part, Argument(help="What to train.")] = Part.paper,
    out: Annotated[Path | None, Option(help="The checkpoint folder. By default runs/PART.")] = None,
    preset: Annotated[Preset, Option(help="smoke takes minutes; gpu is the paper's own recipe.")] = Preset.cpu,
    epochs: Annotated[float | None, Option(help="May be a fraction.", min=0.001)] = None,
    learning_rate: Annotated[float | None, Option(min=0)] = None,
    batch_size: Annotated[int | None, Option(min=1)] = None,
    backbone: Annotated[str | None, Option(help="A Hugging Face name or a folder.")] = None,
    all_weights: Annotated[bool, Option("--all-weights", help="Train the whole backbone, not LoRA.")] = False,
    without: Annotated[list[Ablation] | None, Option(help="An ablation; the last two are elicit's.")] = None,
    start_from: Annotated[str | None, Option(help="Continue from this checkpoint's weights.")] = None,
    dialogues: Annotated[int | None, Option(help="Use only so many, to prove a run.", min=1)] = None,
    labeller: Annotated[str | None, Option(help="Another GoEmotions classifier, for Eq 5.")] = None,
    comet: Annotated[Path | None, Option(help="Precomputed COMET nodes.", exists=True)] = None,
    device: Device = None,
) -> None:
    """Train a model. After a kill, the same command resumes."""
    from emstremo.training import commands
    from emstremo.training.recipes import recipe_for

    recipe = recipe_for(
        part, preset, backbone, all_weights, without or [], start_from,
        epochs=epochs, learning_rate=learning_rate, batch_size=batch_size,
        dialogues=dialogues, labeller=labeller, comet=comet,
    )  # fmt: skip
    if figures := commands.train(part, recipe, data, out or Path("runs", part), device):
        typer.echo(json.dumps(figures, indent=1))


@app.command()
def evaluate(
    data: Data,
    model: Annotated[str | None, Option(help="chat, paper, elicit, a checkpoint folder, or guard.")] = None,
    split: Annotated[str, Option(help="valid or test.")] = "valid",
    out: Annotated[Path | None, Option(help="For figures and replies. By default in runs/evaluations.")] = None,
    targets: Annotated[int | None, Option(help="Score only so many targets, drawn at random.", min=0)] = None,
    contexts: Annotated[int, Option(help="How many contexts to answer as users get them.", min=0)] = 64,
    forced: Annotated[int, Option(help="How many strategies to force on each, besides Auto.", min=1, max=8)] = 2,
    replies: Annotated[Path | None, Option(help="Also write those replies here, as JSON Lines.")] = None,
    score: Annotated[Path | None, Option(help="Score another system's replies in place of a model.")] = None,
    write_targets: Annotated[Path | None, Option(help="Only write the targets here, for another system.")] = None,
    against: Annotated[Path | None, Option(help="Another evaluation's --out, for paired differences.")] = None,
    min_tokens: Annotated[int | None, Option(help="This and the next four change --raw's decoding.", min=0)] = None,
    end_penalty: Annotated[float | None, Option(help="0 is the paper's; by default the checkpoint's.")] = None,
    temperature: Annotated[float | None, Option(min=0.01)] = None,
    top_p: Annotated[float | None, Option(min=0.001, max=1)] = None,
    repetition_penalty: Annotated[float | None, Option(min=1)] = None,
    device: Device = None,
    exact: Exact = False,
) -> None:
    """Measure a model on an ESConv split, or the guard on its own. After a kill, the same command resumes."""
    from emstremo.evaluation import command

    decoding = {"min_tokens": min_tokens, "end_penalty": end_penalty, "temperature": temperature, "top_p": top_p}
    asked = command.Evaluation(
        data, model, split, out, targets, contexts, forced, replies, score, against,
        decoding | {"repetition_penalty": repetition_penalty}, device, exact,
    )  # fmt: skip
    if write_targets:
        command.list_targets(asked, write_targets)
    else:
        typer.echo(json.dumps(command.evaluate(asked), indent=1))


@contextmanager
def _starting() -> Iterator[None]:
    """Start-up makes millions of objects that stay; looking through them for garbage takes seconds."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="emstremo")
    except (EmstremoError, OSError) as error:
        sys.exit(f"emstremo: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"emstremo: {error.name} is not installed. Training and evaluation need the 'train' extra.")
