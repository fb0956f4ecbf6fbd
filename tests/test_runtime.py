"""The serving runtimes against the training pass, on tiny random networks."""

import pytest
import torch
from tiny_networks import logits_of, only

from emstremo.chat.scheduler import Job, Scheduler
from emstremo.model.checkpoint import hollow_network, own_weights
from emstremo.model.inputs import Nodes
from emstremo.runtime.cache import MOST_ROWS, SHORTEST_ROW
from emstremo.runtime.export import export
from emstremo.runtime.onnx_runtime import OnnxRuntime
from emstremo.runtime.torch_runtime import TorchRuntime


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


def job_for(runtime, example, drafts=False, most_tokens=8):
    """Asks for the logits along the reply, then goes back as a resampling does. `job.got` gathers them."""
    contexts, labels, replies = example
    network, tokens, reading = runtime.network, replies.tokens[0].tolist(), runtime.read(contexts)
    p_v, p_g, _ = network.align(reading.h, contexts.cues, labels)
    history = list(zip(contexts.tokens[0].tolist(), contexts.roles[0].tolist(), strict=True))

    def steps():
        for length in job.lengths:
            job.got.append((yield tokens[:length]).logits)

    opening = network.opening(network.prefixes(p_v, p_g))[0]
    job = Job(history if reading.memory is None else [], contexts.nodes, opening, reading.memory, steps(), most_tokens)
    job.lengths, job.got = [*range(len(tokens) + 1), 1, 0, len(tokens)], []
    if drafts:  # right, and then wrong
        job.draft = lambda written, count: [*tokens[len(written) :][:1], 3, 4][:count]
    return job


def run(scheduler, jobs):
    scheduler.submit(jobs)
    assert not any(list(job) for job in jobs)
    return [torch.stack(job.got).float() for job in jobs]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.25)])
def test_cached_batched_and_drafted_decoding_equals_uncached(network, batch, dtype, tolerance):
    examples = [only(batch, row % 3) for row in range(MOST_ROWS + 3)]
    expected = [logits_of(network, example)[0] for example in examples]
    scheduler = Scheduler(runtime := TorchRuntime(network, dtype))
    together = [job_for(runtime, example) for example in examples]
    # The second continues the first's history in longer rows, and the third cuts it back.
    alone = [job_for(runtime, examples[row], True, most) for row, most in enumerate([8, SHORTEST_ROW, 8])]
    for jobs, wanted in [
        *(([job], [logits]) for job, logits in zip(alone, expected, strict=False)),
        (together, expected),
    ]:
        for job, got, logits in zip(jobs, run(scheduler, jobs), wanted, strict=True):
            torch.testing.assert_close(got, logits[job.lengths], atol=tolerance, rtol=0)


def test_the_export_is_close_to_fp32_and_the_same_in_any_batch(network, batch, tmp_path):
    examples = [only(batch, row) for row in range(3)]
    expected = [logits_of(network, example)[0] for example in examples]
    hollow = hollow_network(network.config, own_weights(network))
    network.merge_adapters()
    export(network, examples[0][0].nodes, tmp_path)
    runtime = OnnxRuntime(hollow, tmp_path)
    jobs = [job_for(runtime, example) for example in examples]
    for job, example, got, logits in zip(jobs, examples, run(Scheduler(runtime), jobs), expected, strict=True):
        assert (got - logits[job.lengths]).std() < 0.1 * logits.std()
        assert torch.equal(got, run(Scheduler(runtime), [job_for(runtime, example, drafts=True)])[0])


def test_a_failed_pass_reaches_its_callers_and_the_next_reply_is_whole(network, batch):
    scheduler, example = Scheduler(runtime := TorchRuntime(network)), only(batch, 1)
    broken = job_for(runtime, example)
    broken.nodes = Nodes(torch.zeros(1, 1, 1), torch.zeros(1, 1, 1))
    with pytest.raises(RuntimeError):
        run(scheduler, [broken])
    (got,) = run(scheduler, [job := job_for(runtime, example)])
    torch.testing.assert_close(got, logits_of(network, example)[0][job.lengths], atol=1e-4, rtol=0)


def test_a_cancelled_reply_gives_up_its_row(network, batch):
    scheduler, example = Scheduler(runtime := TorchRuntime(network)), only(batch, 0)
    endless = [job_for(runtime, example) for _ in range(MOST_ROWS)]
    for job in endless:
        job.lengths = iter(int, 1)
    scheduler.submit([*endless, waiting := job_for(runtime, example)])
    while not endless[-1].got:
        assert scheduler.place_of(waiting) >= 1
    assert scheduler.place_of(waiting) == 1
    endless[0].cancel()
    list(waiting)
    for job in endless:
        job.cancel()
    assert len(waiting.got) == len(waiting.lengths)
