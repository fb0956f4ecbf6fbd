"""The mathematics, on tiny random BART, BlenderBot-small and Llama backbones."""

from dataclasses import replace

import pytest
import torch
import transformers
from torch.nn.functional import one_hot, pad

from emstremo.model.aligner import Aligner
from emstremo.model.checkpoint import build_network, load_network
from emstremo.model.config import ModelConfig
from emstremo.model.inputs import CUE_WIDTH, SENTENCE_WIDTH, SUMMARY_WIDTH, Contexts, Labels, Nodes, Replies
from emstremo.model.losses import AlignerLosses, Losses, contrastive_loss, emotion_divergence
from emstremo.weights import Pretrained, save_checkpoint

WIDTH, VOCABULARY = 16, 50
SEQ2SEQ = {
    "vocab_size": VOCABULARY, "d_model": WIDTH, "encoder_layers": 2, "decoder_layers": 2, "init_std": 0.2,
    "encoder_attention_heads": 2, "decoder_attention_heads": 2, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32,
    "scale_embedding": True,
}  # fmt: skip
BACKBONES = {
    "bart": lambda: transformers.BartForConditionalGeneration(transformers.BartConfig(**SEQ2SEQ)),
    "blenderbot": lambda: transformers.BlenderbotSmallForConditionalGeneration(
        transformers.BlenderbotSmallConfig(**SEQ2SEQ)
    ),
    "llama": lambda: transformers.LlamaForCausalLM(
        transformers.LlamaConfig(
            vocab_size=VOCABULARY,
            hidden_size=WIDTH,
            intermediate_size=32,
            num_hidden_layers=2,
            num_attention_heads=2,
            initializer_range=0.2,
        )
    ),
}


@pytest.fixture(scope="module", params=BACKBONES)
def config(request, tmp_path_factory):
    torch.manual_seed(0)
    BACKBONES[request.param]().save_pretrained(folder := tmp_path_factory.mktemp(request.param))
    architecture = "causal" if request.param == "llama" else "seq2seq"
    return ModelConfig(backbone=Pretrained(name=str(folder)), architecture=architecture, lora_rank=2, knowledge_width=4)


def stirred(config):
    """New branches start at zero, which would hide any mistake in them."""
    network = build_network(config).eval()
    torch.manual_seed(1)
    for weight in network.parameters():
        if weight.requires_grad:
            weight.data += 0.1 * torch.randn_like(weight)
    return network


@pytest.fixture
def network(config):
    return stirred(config)


@pytest.fixture
def batch(config):
    torch.manual_seed(2)
    causal = config.architecture == "causal"
    rows, node_width = (1, SENTENCE_WIDTH) if causal else (3, WIDTH)
    contexts = Contexts(
        tokens=torch.randint(3, VOCABULARY, (rows, 9)),
        roles=torch.randint(2, (rows, 9)),
        seen=torch.tensor([4, 9, 6]),
        cues=torch.rand(3, CUE_WIDTH),
        nodes=Nodes(torch.randn(3, 4, node_width), torch.randn(3, 5, node_width)),
        summary=0.1 * torch.randn(3, SUMMARY_WIDTH) if causal else None,
    )
    labels = Labels(torch.tensor([0, 0, 5]), torch.tensor([1, 2, 3]), torch.rand(3, 28).softmax(-1))
    return contexts, labels, Replies(torch.randint(3, VOCABULARY, (3, 6)), torch.tensor([4, 6, 2]))


def only(batch, row):
    """One example, without its padding or its batch-mates."""
    contexts, labels, replies = batch
    own, shared = slice(row, row + 1), slice(0, 1) if len(contexts.tokens) == 1 else slice(row, row + 1)
    seen = contexts.seen[row]
    summary = None if contexts.summary is None else contexts.summary[own]
    nodes = Nodes(contexts.nodes.situation[own], contexts.nodes.post[own])
    return (
        Contexts(
            contexts.tokens[shared, :seen],
            contexts.roles[shared, :seen],
            contexts.seen[own],
            contexts.cues[own],
            nodes,
            summary,
        ),
        Labels(labels.strategy[own], labels.seeker_emotion[own], labels.reply_emotion[own]),
        Replies(replies.tokens[own, : replies.lengths[row]], replies.lengths[own]),
    )


def prefix_of(network, contexts, labels):
    p_v, p_g, _ = network.align(network.read(contexts).h, contexts.cues, labels)
    return network.prefixes(p_v, p_g)


def logits_of(network, batch):
    contexts, labels, replies = batch
    prefix = prefix_of(network, contexts, labels)
    return network.logits(network.reply_states(contexts, network.read(contexts), prefix, replies))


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
def test_cached_decoding_equals_uncached(network, batch):
    # The causal network continues the second history from the first, and cuts it back for the third.
    for row in range(3):
        contexts, labels, replies = example = only(batch, row)
        uncached, tokens = logits_of(network, example)[0], replies.tokens[0].tolist()
        decoder = network.decoder(contexts, network.read(contexts), prefix_of(network, contexts, labels))
        for length in [*range(len(tokens) + 1), 1, 0, len(tokens)]:  # forwards, then back as a resampling goes
            assert torch.allclose(decoder.logits_after(tokens[:length]), uncached[length], atol=1e-4)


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
