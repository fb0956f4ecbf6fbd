"""Training, on tiny backbones and a few of our own dialogues."""

import json

import pytest
import torch

from emstremo import Emstremo, EmstremoError
from emstremo.cli import main
from emstremo.corpus import Dialogue, examples_of, read_esconv
from emstremo.storage import parse_records
from emstremo.training import loop
from emstremo.training.evaluate import calibration_error
from emstremo.training.trainee import Trainee
from emstremo.training.written import answered, digest, read_written
from emstremo.weights import read_weights


def run(*arguments):
    with pytest.raises(SystemExit) as ended:
        main([str(argument) for argument in arguments])
    assert ended.value.code == 0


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
    run("evaluate", "--data", corpus, "--model", tmp_path, "--contexts", 2, "--forced", 1, "--exact")
    figures = json.loads(capsys.readouterr().out)["valid"]
    assert (figures["auto_replies"], figures["forced_replies"], figures["toned_replies"]) == (2, 2, 1)
    assert figures["targets"] == sum(
        line.speaker == "sys" for each in read_esconv(corpus, "valid") for line in each.dialog
    )


def test_calibration_error_by_arithmetic():
    probabilities = torch.tensor([[0.95, 0.05], [0.95, 0.05], [0.35, 0.65], [0.35, 0.65]])
    # Half right at 0.95 and all right at 0.65: (0.45 + 0.35) / 2.
    assert calibration_error(probabilities, torch.tensor([0, 1, 1, 1])) == pytest.approx(0.4)
