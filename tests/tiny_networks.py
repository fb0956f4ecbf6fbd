"""Tiny random BART, BlenderBot-small and Llama networks, and inputs for them."""

import pytest
import torch
import transformers

from emstremo.model.checkpoint import build_network
from emstremo.model.config import ModelConfig
from emstremo.model.inputs import CUE_WIDTH, SENTENCE_WIDTH, SUMMARY_WIDTH, Contexts, Labels, Nodes, Replies
from emstremo.weights import Pretrained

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
    labels = Labels(
        torch.tensor([0, 0, 5]),
        torch.tensor([1, 2, 3]),
        torch.rand(3, 28).softmax(-1),
        torch.tensor([False, True, False]),
    )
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
        Labels(*(column[own] for column in vars(labels).values())),
        Replies(replies.tokens[own, : replies.lengths[row]], replies.lengths[own]),
    )


def prefix_of(network, contexts, labels):
    p_v, p_g, _ = network.align(network.read(contexts).h, contexts.cues, labels)
    return network.prefixes(p_v, p_g)


def logits_of(network, batch):
    contexts, labels, replies = batch
    prefix = prefix_of(network, contexts, labels)
    return network.logits(network.reply_states(contexts, network.read(contexts), prefix, replies))
