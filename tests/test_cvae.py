"""EE-CVAE's mathematics on a tiny random backbone, and its training."""

import json
from dataclasses import replace

import pytest
import torch
from conftest import request_of, run
from tiny_networks import stirred
from torch.distributions import Normal

from emstremo import EmstremoError
from emstremo.chat.reader import _in_one_row
from emstremo.labels import ELICITED_FROM, EMOTIONS
from emstremo.model.cvae import LATENT_WIDTH
from emstremo.model.elicit import AttributeLosses, Latents
from emstremo.model.inputs import Replies
from emstremo.training.elicit_data import Answered, labelled, read_aimed, read_empathetic

on_llama = pytest.mark.parametrize("config", ["llama"], indirect=True)
E, END = torch.tensor([1, 7, 8]), 2
GENERATOR = {"lora", "fusion", "knowledge", "latent_code", "emotion_code", "code_prefix"}
TALK = """Dialog_ID,Type,Actor,Text
a,situation,none,Rain
a,utterance,speaker,"It rained, again"
a,utterance,listener,Did you get wet?
a,utterance,speaker,Thanks for asking!
a,utterance,listener,Any time.
"""


@pytest.fixture
def network(config):
    return stirred(config.model_copy(update={"architecture": "elicit"}))


def test_the_losses_by_arithmetic():
    kl = torch.tensor([0.1, 2.0])  # the first is under the free nats
    assert Latents(None, kl, 3.0, 4.0, 9.0).total(0.5).item() == pytest.approx(0.5 * (0.25 + 2) / 9 + 7)
    assert AttributeLosses(2.0, 3.0).total() == pytest.approx(0.3 * 2 + 0.1 * 3)


@on_llama
def test_the_kl_runs_from_recognition_to_prior(network, batch, monkeypatch):
    shape = torch.zeros(3, LATENT_WIDTH)
    monkeypatch.setattr(network.recognition, "forward", lambda *_: Normal(shape + 1, 1.0))
    monkeypatch.setattr(network.prior, "forward", lambda _: Normal(shape, 2.0))
    # ln 2 + (1 + 1) / 8 - 1/2
    assert network.latents(batch[0].summary, E, batch[2]).kl.tolist() == pytest.approx([0.443147] * LATENT_WIDTH)


@on_llama
def test_each_loss_reaches_what_it_should(network, batch):
    contexts, _, replies = batch
    latents, attributes = network.latents(contexts.summary, E, replies), network.attribute_losses(contexts, E, 4, END)
    for loss, expected in [
        (network.reconstruction(contexts, latents.z, E, replies), GENERATOR | {"recognition"}),
        (latents.kl.sum(), {"prior", "recognition"}),
        (latents.discriminator, {"discriminator"}),
        (latents.bag_of_words, {"bag_of_words", "recognition"}),
        (attributes.emotion, GENERATOR),
        (attributes.latent, GENERATOR),
    ]:
        network.zero_grad()
        loss.backward(retain_graph=True)
        moved = [name for name, weight in network.named_parameters() if weight.grad is not None and weight.grad.any()]
        assert {"lora" if "lora" in name else name.split(".")[0] for name in moved} == expected


@on_llama
@torch.no_grad()
def test_cold_soft_text_is_the_text_that_the_generator_writes(network, batch, monkeypatch):
    monkeypatch.setattr("emstremo.model.elicit.TAU", 1e-5)
    contexts, seen = batch[0], []
    network.discriminator.register_forward_pre_hook(lambda _, given: seen.append(given[1]))
    torch.manual_seed(0)
    network.attribute_losses(contexts, E, 5, END)
    torch.manual_seed(0)
    written = network._likeliest(contexts, network.prior(contexts.summary).sample(), E, 5, END)
    assert torch.allclose(seen[0][written.real()], network.embed(written.tokens)[written.real()], atol=1e-4)


@on_llama
@torch.no_grad()
def test_padding_and_other_histories_change_nothing(network, batch):
    contexts, _, replies = batch
    words, z = network.embed(replies.tokens), torch.randn(3, LATENT_WIDTH)
    short = network.discriminator(contexts.summary[2:], words[2:, :2], replies.lengths[2:])
    assert torch.allclose(network.discriminator(contexts.summary, words, replies.lengths)[2:], short, atol=1e-5)

    second = replace(contexts, tokens=contexts.tokens[:, 4:], roles=contexts.roles[:, 4:], seen=torch.tensor([5, 5, 2]))
    both = replace(contexts, starts=torch.tensor([0, 4, 4]))
    replies = Replies(replies.tokens, torch.tensor([6, 6, 6]))
    alone, together = (network._states(each, z, E, replies)[1:] for each in (second, both))
    assert torch.allclose(alone, together, atol=1e-4)


def test_only_stages_of_one_conversation_share_tokens():
    assert _in_one_row([[1, 2], [4], [1, 2, 3], [1, 5], [4]]) == ([[1, 2, 3, 1, 5, 4]], [0, 5, 0, 3, 5])


def test_a_reply_is_labelled_by_the_next_message():
    assert sorted(name for names in ELICITED_FROM.values() for name in names) == sorted(EMOTIONS)
    reading = {"neutral": 0.4, "gratitude": 0.3, "approval": 0.3}

    def labeller(texts):
        assert texts == ["Thanks"]
        return torch.tensor([[reading.get(name, 0) for name in EMOTIONS]])

    assert labelled([Answered(request_of("Hi"), "Hello", "Thanks")], labeller)[0].emotion == "trust"


def test_empathetic_dialogues_as_a_spreadsheet_saves_them(tmp_path):
    (tmp_path / "sad.CSV").write_bytes(
        ("\ufeff" + TALK.replace("Actor", "ACTOR").replace("\n", "\r\n,,,\r\n")).encode()
    )
    (found,) = read_empathetic(tmp_path)
    assert (found.context.posts(), found.reply, found.next_message) == (
        ["It rained, again"],
        "Did you get wet?",
        "Thanks for asking!",
    )
    (tmp_path / "sad.CSV").write_text(TALK.replace('"', ""))
    with pytest.raises(EmstremoError, match="line 3: 5 cells for 4 columns"):
        read_empathetic(tmp_path)


def test_our_aimed_replies_have_their_own_validation_split():
    train, valid = ({replies[0].reply for replies in read_aimed(split)} for split in ("train", "valid"))
    assert len(train) > 10 * len(valid) > 0 and not train & valid


def test_it_trains_and_is_evaluated(corpus, tiny_llama, tmp_path, capsys):
    (tmp_path / "esconv").symlink_to(corpus)
    (tmp_path / "empatheticdialogues").mkdir()
    (tmp_path / "empatheticdialogues" / "sad.csv").write_text(TALK)
    run(
        "train",
        "elicit",
        "--data",
        tmp_path,
        "--backbone",
        tiny_llama,
        "--preset",
        "gpu",
        "--dialogues",
        3,
        "--out",
        model := tmp_path / "model",
    )
    capsys.readouterr()
    run("evaluate", "--data", corpus, "--model", model, "--contexts", 2, "--exact", "--out", tmp_path / "figures")
    figures = json.loads(capsys.readouterr().out)["valid"]
    assert figures["contexts"] == 2 and figures["kl"] > 0 and figures["perplexity"] > 1
    assert len((tmp_path / "figures" / "aimed.jsonl").read_text().splitlines()) == 2
