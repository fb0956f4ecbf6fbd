"""Others that run the same backbone. Each times a reply of so many tokens to a prompt."""

import shutil
import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from json import loads
from pathlib import Path
from tempfile import TemporaryDirectory
from time import sleep
from typing import Any

import httpx
import torch

from emstremo.chat.supporter import Emstremo
from emstremo.model.checkpoint import ARCHITECTURES

Generate = Callable[[list[int], int], object]  # (prompt, tokens to write)


def _backbone(supporter: Emstremo) -> Any:
    config = supporter.network.config
    return config.backbone.load(ARCHITECTURES[config.architecture][1])


@contextmanager
def stock(supporter: Emstremo) -> Iterator[Generate]:
    backbone = _backbone(supporter).to(supporter.network.device)
    yield lambda prompt, count: backbone.generate(
        torch.tensor([prompt], device=backbone.device),
        min_new_tokens=count,
        max_new_tokens=count,
        do_sample=True,
        num_beams=1,
    )


@contextmanager
def ctranslate2(supporter: Emstremo) -> Iterator[Generate]:
    """int8. It keeps no cache between turns."""
    import ctranslate2

    spelled, threads = supporter.reader.prompter.tokenizer.convert_ids_to_tokens, torch.get_num_threads()
    with TemporaryDirectory() as folder:
        converter = ctranslate2.converters.TransformersConverter(supporter.network.config.backbone.folder())
        converter.convert(folder, quantization="int8", force=True)
        kind = ctranslate2.Generator if supporter.reader.causal else ctranslate2.Translator
        model = kind(folder, compute_type="int8", intra_threads=threads)
    if supporter.reader.causal:
        yield lambda prompt, count: model.generate_batch(
            [spelled(prompt)], min_length=count, max_length=count, include_prompt_in_result=False, sampling_topk=30
        )
    else:
        yield lambda prompt, count: model.translate_batch(
            [spelled(prompt)], min_decoding_length=count, max_decoding_length=count, beam_size=1, sampling_topk=30
        )


def write_gguf(backbone: Any, folder: Path, path: Path) -> None:
    """A Llama backbone with SmolLM's tokenizer, in Q8_0."""
    import gguf

    sizes, out = backbone.config, gguf.GGUFWriter(path, "llama")
    out.add_context_length(sizes.max_position_embeddings)
    out.add_embedding_length(sizes.hidden_size)
    out.add_block_count(sizes.num_hidden_layers)
    out.add_feed_forward_length(sizes.intermediate_size)
    out.add_head_count(sizes.num_attention_heads)
    out.add_head_count_kv(sizes.num_key_value_heads)
    out.add_layer_norm_rms_eps(sizes.rms_norm_eps)
    out.add_rope_freq_base(sizes.rope_parameters["rope_theta"])
    tokens = loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"]
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(sorted(tokens, key=tokens.get))
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(out, quiet=True)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, sizes.num_hidden_layers)
    for name, weight in backbone.named_parameters():
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, and transformers halves
            weight = weight.unflatten(0, (-1, 2, sizes.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        kind = gguf.GGMLQuantizationType["Q8_0" if weight.dim() == 2 else "F32"]
        out.add_tensor(
            str(names.get_name(name, [".weight"])), gguf.quantize(weight.detach().numpy(), kind), raw_dtype=kind
        )
    for write in (out.write_header_to_file, out.write_kv_data_to_file, out.write_tensors_to_file, out.close):
        write()


@contextmanager
def llama_server(model: Path) -> Iterator[httpx.Client]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [
        "llama-server",
        "-m",
        str(model),
        "--port",
        str(port),
        "-t",
        str(torch.get_num_threads()),
        "-c",
        "4096",
        "-np",
        "1",
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600)
            while server.poll() is None:
                with suppress(httpx.TransportError):
                    if client.get("/health").is_success:
                        break
                sleep(0.2)
            yield client
        finally:
            server.kill()


@contextmanager
def llama_cpp(supporter: Emstremo) -> Iterator[Generate]:
    """Q8_0, with its prompt cache on."""
    with TemporaryDirectory() as folder:
        write_gguf(
            _backbone(supporter), Path(supporter.network.config.backbone.folder()), model := Path(folder, "model.gguf")
        )
        with llama_server(model) as client:
            options = {"ignore_eos": True, "cache_prompt": True, "top_k": 30}
            yield lambda prompt, count: client.post(
                "/completion", json={"prompt": prompt, "n_predict": count, **options}
            ).raise_for_status()


def installed(supporter: Emstremo) -> dict[str, Any]:
    on_cpu = supporter.network.device.type == "cpu"
    peers = {
        "stock": stock,
        "CTranslate2": on_cpu and find_spec("ctranslate2") and ctranslate2,
        "llama.cpp": on_cpu
        and supporter.reader.causal
        and find_spec("gguf")
        and shutil.which("llama-server")
        and llama_cpp,
    }
    return {name: peer for name, peer in peers.items() if peer}
