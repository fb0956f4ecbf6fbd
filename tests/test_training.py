"""Training, on tiny backbones and a few of our own dialogues."""

import json
import os
import subprocess
import sys
from ast import literal_eval

import pytest
import torch
from conftest import free_port, run

from emstremo import Emstremo, EmstremoError
from emstremo.cli import main
from emstremo.corpus import Dialogue, examples_of
from emstremo.division import divide, fingerprint, read_esconv
from emstremo.figures.graph import Transitions
from emstremo.labels import EMOTIONS
from emstremo.model.checkpoint import read_transitions
from emstremo.storage import parse_records, read_figures
from emstremo.training import loop
from emstremo.training.evidence import save_evidence
from emstremo.training.recipes import recipe_for
from emstremo.training.trainee import Trainee
from emstremo.training.written import answered, digest, read_written
from emstremo.weights import read_weights


def test_the_joined_cut():
    lines = [("sys", "Hi"), ("usr", "Sad"), ("sys", "Why?"), ("sys", "Tell me."), ("usr", "Work")]
    dialogue = Dialogue(
        emotion_type="Sadness", dialog=[{"speaker": who, "text": text, "strategy": "Question"} for who, text in lines]
    )
    assert [(len(each.context.messages), each.reply) for each in examples_of(dialogue)] == [(2, "Why? Tell me.")]
    assert [each.reply for each in examples_of(dialogue, joined=False)] == ["Why?", "Tell me."]


def test_a_malformed_record_is_named_and_a_windows_file_reads_the_same(corpus, tmp_path):
    text = (corpus / "valid.txt").read_text()
    (tmp_path / "valid.txt").write_bytes(("\ufeff" + text.replace("\n", "\r\n\r\n")).encode())
    assert read_esconv(tmp_path, "valid") == read_esconv(corpus, "valid")
    (tmp_path / "valid.txt").write_text(text + '{"emotion_type": "bored", "dialog": []}')
    with pytest.raises(EmstremoError, match="line 5: emotion_type: 'bored'"):
        read_esconv(tmp_path, "valid")


@pytest.mark.parametrize("speakers", [("seeker", "supporter"), ("Speaker", "Listener")])
def test_the_unsplit_form_reads_as_the_split_one(corpus, speakers):
    dialogues, names = read_esconv(corpus, "valid"), dict(zip(("usr", "sys"), speakers, strict=True))
    records = [each.model_dump() for each in dialogues]
    for line in (line for record in records for line in record["dialog"]):
        strategy = line.pop("strategy")
        line.update(speaker=names[line["speaker"]], content=line.pop("text") + "\n")
        line["annotation"] = {"strategy": strategy} if strategy else {}
    assert parse_records(json.dumps(records, indent=2), "ESConv.json", Dialogue) == dialogues
    with pytest.raises(EmstremoError, match="ESConv.json, record 5: emotion_type"):
        parse_records(json.dumps([*records, {}]), "ESConv.json", Dialogue)


def test_the_written_corpus_has_its_own_validation_split():
    train, valid = read_written("train"), read_written("valid")
    assert len(train) + len(valid) >= 1000 and len(valid) >= 50
    assert not {each.model_dump_json() for each in train} & {each.model_dump_json() for each in valid}
    assert sum(any(len(line.alternatives) == 7 for line in each.dialog) for each in train + valid) >= 1000


def test_our_replies_find_their_context_by_digest():
    first, second = read_written("valid")[:2]
    context = list(examples_of(first))[1].context
    answers = {digest(context): {"Question": "Why?", "Others": "I see."}}
    assert [(each.context, each.reply) for each in answered(first, answers)] == [(context, "Why?"), (context, "I see.")]
    assert answered(second, answers) == []


def test_a_killed_run_resumes_to_the_same_weights(corpus, tiny_bart, tmp_path, monkeypatch, capsys):
    command = [
        "train",
        "--data",
        corpus,
        "--backbone",
        tiny_bart,
        "--epochs",
        2,
        "--batch-size",
        8,
        "--device",
        "cpu",
        "--out",
    ]
    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", 0)
    run(*command, tmp_path / "unbroken")
    calls, losses = iter(range(100)), Trainee.losses

    def dying(trainee, *arguments):
        if trainee.network.training and next(calls) == 5:
            raise MemoryError
        return losses(trainee, *arguments)

    monkeypatch.setattr(Trainee, "losses", dying)
    with pytest.raises(MemoryError):
        run(*command, tmp_path / "killed")
    with pytest.raises(SystemExit, match="other settings"):
        main([*map(str, command), str(tmp_path / "killed"), "--learning-rate", "0.1"])
    run(*command, tmp_path / "killed")
    assert "Resuming at step 5" in capsys.readouterr().err
    torch.testing.assert_close(
        read_weights(tmp_path / "killed"), read_weights(tmp_path / "unbroken"), atol=3e-3, rtol=0
    )
    assert read_weights(tmp_path / "killed")["aligner.transition_logits"].abs().max() > 0.1
    assert sorted(path.name for path in (tmp_path / "killed").iterdir()) == [
        "config.json",
        "evidence.safetensors",
        "figures.json",
        "weights.safetensors",
    ]


def test_the_loop_keeps_the_weights_that_validated_best(tmp_path):
    model, scores, seen = torch.nn.Linear(1, 1), iter([3.0, 1.0, 2.0]), []

    def validate():
        seen.append(model.bias.item())
        return next(scores)

    loop.fit(
        loop.Job(model, range(6), lambda _: model.bias.sum(), validate, 0.1, validations=3),
        tmp_path,
        torch.device("cpu"),
    )
    assert seen[0] > seen[1] > seen[2] and model.bias.item() == seen[1]


def test_a_chat_model_trains_replies_and_is_evaluated(corpus, tiny_llama, tmp_path, capsys):
    run("train", "chat", "--data", corpus, "--backbone", tiny_llama, "--dialogues", 4, "--out", tmp_path)
    assert Emstremo.load(tmp_path, raw=True, exact=True).chat().reply("hello", max_tokens=3).text
    capsys.readouterr()
    run(
        "evaluate",
        "--data",
        corpus,
        "--model",
        tmp_path,
        "--contexts",
        2,
        "--forced",
        1,
        "--exact",
        "--out",
        tmp_path / "e",
    )
    figures = json.loads(capsys.readouterr().out)["valid"]
    assert (figures["auto_replies"], figures["forced_replies"], figures["toned_replies"]) == (2, 2, 1)
    assert figures["targets"] == sum(
        line.speaker == "sys" for each in read_esconv(corpus, "valid") for line in each.dialog
    )


def test_one_file_of_dialogues_is_divided_whatever_its_order(tmp_path):
    dialogues = read_written("train")[:40]
    splits = divide([*dialogues, dialogues[0]])
    marks = {name: {fingerprint(each) for each in part} for name, part in splits.items()}
    assert {name: len(each) for name, each in marks.items()} == {"train": 28, "valid": 6, "test": 6}
    assert len(set().union(*marks.values())) == 40
    (tmp_path / "esconv.JSON").write_text(json.dumps([each.model_dump() for each in [dialogues[0], *dialogues][::-1]]))
    for data in (tmp_path, tmp_path / "esconv.JSON"):
        assert {name: read_esconv(data, name) for name in splits} == splits
    (tmp_path / "two.json").write_text(json.dumps([each.model_dump() for each in dialogues[:2]]))
    with pytest.raises(EmstremoError, match="at least three"):
        read_esconv(tmp_path / "two.json", "valid")


def test_the_papers_preset():
    recipe = recipe_for("paper", "gpu", None, False, [], None)
    assert (recipe.batch_size, recipe.learning_rate, recipe.warmup_steps, recipe.epochs) == (20, 2e-5, 120, 10)
    assert recipe.config.lora_rank is recipe.short_window is recipe.selection_examples is None
    with pytest.raises(EmstremoError, match="not an ablation of paper"):
        recipe_for("paper", "cpu", None, False, ["pretraining"], None)


def test_a_continued_run_extends_its_curve_and_opens_in_the_page(corpus, tiny_bart, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    run("train", "--data", corpus, "--backbone", tiny_bart, "--preset", "gpu", "--epochs", 0.5, "--out", first)
    run("train", "--data", corpus, "--start-from", first, "--epochs", 1, "--out", second)
    assert [epochs for epochs, _ in read_figures(second)["learning_curve"]] == [0.5, 1.5]
    edges = Transitions(*read_transitions(second)).graph("Question").edges(data="stability")
    assert len(edges) == 25 and all(0 <= stability <= 1 for *_, stability in edges)


def test_only_an_edge_that_the_dialogues_agree_on_is_stable(tiny_checkpoint, tmp_path):
    def dialogue(emotion, question):
        said = [("usr", "Hi", None), ("sys", question, "Question"), ("usr", "Oh", None), ("sys", "neutral", "Self")]
        return Dialogue(
            emotion_type=emotion,
            dialog=[dict(zip(("speaker", "text", "strategy"), line, strict=True)) for line in said],
        )

    def labeller(texts):
        return torch.tensor([[name == text for name in EMOTIONS] for text in texts]).float()

    mixed = [dialogue("fear", "curiosity"), *[dialogue("fear", "neutral")] * 9]
    save_evidence(tmp_path, [dialogue("anger", "curiosity")] * 20 + mixed, True, labeller)
    matrices, counts, _ = read_transitions(tiny_checkpoint)
    matrices = matrices.copy()
    matrices[0, :, EMOTIONS.index("curiosity")] += 0.1
    evidence = {name: each.numpy() for name, each in read_weights(tmp_path, "evidence.safetensors").items()}
    shown = {"seeker_emotions": ["anger", "fear", "pain"], "system_emotions": ["curiosity"]}
    transitions = Transitions(matrices, counts, evidence)
    anger, fear, pain = (edge for *_, edge in transitions.graph("Question", **shown).edges(data=True))
    assert (anger["counted_weight"], anger["stability"], pain["stability"]) == (1, 1, 0)
    # One dialogue in thirty is drawn at least once in 1 - (29/30)^30 = 64% of resamples.
    assert (fear["counted_weight"], fear["stability"]) == pytest.approx((0.1, 0.64), abs=0.05)
    assert list(transitions.graph("Question", **shown, stable_only=True).edges) == [
        ("seeker:anger", "system:curiosity")
    ]


TWO_PROCESSES = """
import os, sys, torch
from pathlib import Path
from emstremo.cli import main
from emstremo.training import loop, trainee

loop.SAVE_EVERY_SECONDS, losses, seen = 0, trainee.Trainee.losses, []

def watched(self, examples, *more):
    if self.network.training:
        if len(seen) == int(os.environ["DIES_AT"]):
            torch.distributed.barrier()
            os._exit(1)
        seen.append((examples[0].reply, self.network.prefixes.strategies.sum().item()))
        Path("seen-" + os.environ["RANK"]).write_text(repr(seen))
    return losses(self, examples, *more)

trainee.Trainee.losses = watched
main(sys.argv[1:])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it uses gloo over the loopback")
def test_two_processes_share_the_batches_and_resume(corpus, tiny_bart, tmp_path):
    (tmp_path / "watched.py").write_text(TWO_PROCESSES)

    def launch(dies_at):
        launcher = ["launch", "--multi_gpu", "--num_processes", 2, "--main_process_port", free_port(), "watched.py"]
        command = ["train", "--data", corpus, "--backbone", tiny_bart, "--batch-size", 4, "--device", "cpu"]
        words = map(str, [sys.executable, "-m", "accelerate.commands.accelerate_cli", *launcher, *command])
        environment = os.environ | {"DIES_AT": str(dies_at)}
        done = subprocess.run(list(words), cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
        return done, [literal_eval((tmp_path / f"seen-{rank}").read_text()) for rank in (0, 1)]

    killed, before = launch(2)
    resumed, after = launch(-1)
    assert killed.returncode and not resumed.returncode and "Resuming at step 2" in resumed.stderr, resumed.stderr
    assert json.loads(resumed.stdout)["learning_curve"]
    first, second = (early + late for early, late in zip(before, after, strict=True))
    assert [weight for _, weight in first] == [weight for _, weight in second]
    assert len({weight for _, weight in first}) >= len(first) - 1 > 3  # the first step of a warm-up moves nothing
    assert len({reply for reply, _ in first + second}) == 2 * len(first)
