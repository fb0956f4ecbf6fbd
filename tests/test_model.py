"""The mathematics, on tiny random BART, BlenderBot-small and Llama backbones."""

from dataclasses import replace

import pytest
import torch
from tiny_networks import logits_of, only, prefix_of, stirred
from torch.nn.functional import one_hot, pad

from emstremo.model.aligner import Aligner
from emstremo.model.checkpoint import build_network, load_network
from emstremo.model.inputs import Nodes
from emstremo.model.losses import AlignerLosses, Losses, contrastive_loss, emotion_divergence
from emstremo.weights import save_checkpoint


def test_eq_4_by_arithmetic():
    aligner = Aligner(4)
    rows = {(0, 0): [0.9, 0.1], (0, 1): [0.5, 0.5], (1, 0): [0.2, 0.8], (1, 1): [0.4, 0.6]}
    for place, row in rows.items():
        aligner.transition_logits.data[place] = pad(torch.tensor(row), (0, 26)).log()
    p_e, p_g = pad(torch.tensor([[0.6, 0.4]]), (0, 9)), pad(torch.tensor([[0.75, 0.25]]), (0, 6))
    # 0.75 * (0.6 * 0.9 + 0.4 * 0.5) + 0.25 * (0.6 * 0.2 + 0.4 * 0.4) = 0.555 + 0.07
    assert aligner.system_emotion(p_e, p_g)[0].tolist() == pytest.approx([0.625, 0.375] + [0] * 26)


def test_eq_6_18_and_21_by_arithmetic():
    # 1 * ln(1 / 0.25); the other direction would be infinite.
    assert emotion_divergence(torch.tensor([[0.25, 0.75]]), torch.tensor([[1.0, 0.0]])).item() == pytest.approx(
        1.386294
    )
    states = torch.tensor([[1.0, 0.0], [3.0, 4.0], [0.0, 2.0]])
    # Cosines: 0.6 for the pair that shares a strategy, 0 and 0.8 for the others.
    assert contrastive_loss(states, torch.tensor([1, 1, 2])).item() == pytest.approx((1.4**2 + 0.8**2) / 3)
    assert contrastive_loss(states[:1], torch.tensor([1])).item() == 0
    assert Losses(1.0, 2.0, AlignerLosses(3.0, 4.0, 5.0)).total() == pytest.approx(1 + 0.2 * 2 + 0.05 * 12)


def test_new_branches_start_as_the_plain_backbone(config, batch):
    network, (contexts, labels, replies) = build_network(config).eval(), only(batch, 1)
    words = network.embed(contexts.tokens)
    assert torch.equal(network.fusion(words, contexts.roles), words)
    assert torch.allclose(network.aligner.transitions(), torch.tensor(1 / 28))
    other = replace(contexts, nodes=Nodes(-contexts.nodes.situation, -contexts.nodes.post))
    assert torch.equal(logits_of(network, (contexts, labels, replies)), logits_of(network, (other, labels, replies)))


def test_each_loss_reaches_what_it_should(network, batch):
    parts = [
        "lora",
        "fusion",
        "emotion_head",
        "strategy_head",
        "cue_head",
        "transition",
        "prefixes.strategies",
        "prefixes.emotions",
        "situation",
        "post",
    ]
    encoder = {"lora", "fusion"} if network.config.architecture == "seq2seq" else set()
    writing = {"lora", "fusion", "prefixes.strategies", "prefixes.emotions", "situation", "post"}
    losses = network(*batch)
    for loss, expected in [
        (losses.generation, writing),
        (losses.contrastive, writing),
        (losses.aligner.seeker_emotion, {"emotion_head"} | encoder),
        (losses.aligner.strategy, {"strategy_head", "cue_head"} | encoder),
        (losses.aligner.system_emotion, {"transition", "emotion_head"} | encoder),
    ]:
        network.zero_grad()
        loss.backward(retain_graph=True)
        moved = [name for name, weight in network.named_parameters() if weight.grad is not None and weight.grad.any()]
        assert {part for part in parts if any(part in name for name in moved)} == expected
    network.zero_grad()
    losses.total().backward()
    assert all((weight.grad is not None) == weight.requires_grad for weight in network.parameters())


@torch.no_grad()
def test_padding_and_batch_mates_change_nothing(network, batch):
    together = logits_of(network, batch)
    for row in range(3):
        alone = logits_of(network, only(batch, row))[0]
        assert torch.allclose(together[row, : len(alone)], alone, atol=1e-4)


@torch.no_grad()
def test_forcing_changes_both_prefixes_and_the_reply(network, batch):
    contexts, labels, replies = only(batch, 0)
    other = replace(labels, strategy=torch.tensor([3]))
    difference = prefix_of(network, contexts, labels) - prefix_of(network, contexts, other)
    assert (difference.abs().amax(-1) > 1e-4).tolist() == [[True, True]]
    assert not torch.allclose(
        logits_of(network, (contexts, labels, replies)), logits_of(network, (contexts, other, replies))
    )


@torch.no_grad()
@pytest.mark.parametrize(
    ("switch", "moving"),
    [("emotion_to_response", [True]), ("strategy_to_response", [True]), ("strategy_to_emotion", [False, True])],
)
def test_ablations(config, batch, switch, moving):
    network = stirred(config.model_copy(update={switch: False}))
    p_e, (first, second) = torch.full((1, 11), 1 / 11), one_hot(torch.tensor([[0], [1]]), 8).float()
    prefixes = [network.prefixes(network.aligner.system_emotion(p_e, p_g), p_g)[0] for p_g in (first, second)]
    assert ((prefixes[0] - prefixes[1]).abs().amax(-1) > 1e-6).tolist() == moving
    assert torch.equal(prefixes[0][-1], network.prefixes.strategies[0]) == (switch != "strategy_to_response")
    assert network(*batch).total().isfinite()


@torch.no_grad()
@pytest.mark.parametrize("rank", [2, None])
def test_save_and_load_give_the_same_logits(config, batch, rank, tmp_path):
    network = stirred(config.model_copy(update={"lora_rank": rank}))
    save_checkpoint(tmp_path, network.config, network, {}, half=False)
    assert torch.allclose(
        logits_of(load_network(tmp_path, torch.device("cpu")), batch), logits_of(network, batch), atol=1e-4
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["config.json", "figures.json", "weights.safetensors"]


def test_a_reply_written_for_a_tone_always_trains_with_that_tone(network, batch):
    seen = []
    network.prefixes.register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    for _ in range(12):
        network.train()(*batch)
    gold = (torch.stack(seen) == batch[1].reply_emotion).all(-1).sum(0).tolist()
    assert gold[1] == 12 and 0 < gold[0] < 12
