import _thread
import multiprocessing
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext, suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayeslpm as lpm
from bayeslpm.inference.mcmc import rounds, runner, sampling, warmup
from bayeslpm.inference.results import longest_block
from bayeslpm.runtime.interrupts import interruptible

QUIET = {"progressbar": False, "random_seed": 1}


def press():
    signal.raise_signal(signal.SIGINT)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=5))
def test_the_most_draws_that_equal_chains_allow_are_kept(lengths):
    chains, length = longest_block(lengths)
    assert len(chains) * length == max(x * sum(y >= x for y in lengths) for x in range(31))
    assert min(lengths[k] for k in chains) >= length
    assert longest_block([3000, 3000, 167, 3000]) == ([0, 1, 3], 3000)


def disguised():
    try:
        press()
    except KeyboardInterrupt as error:
        raise SystemError from error


def swallowed():
    with suppress(KeyboardInterrupt):
        press()
    for _ in range(1000):
        time.sleep(0.01)
    pytest.fail("The work went on.")


def inside_llvm():
    scope = {"__name__": "llvmlite.binding.ffi", "press": press}
    exec("press(); survived = True", scope)
    assert scope["survived"]


@pytest.mark.parametrize("work", [disguised, swallowed, inside_llvm])
def test_an_interrupt_always_comes_out_as_one(work):
    with pytest.raises(KeyboardInterrupt), interruptible():
        work()
    time.sleep(0.2)  # Nothing may knock afterwards.
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize(
    "pool",
    [
        nullcontext,
        lambda: ThreadPoolExecutor(2),
        lambda: ProcessPoolExecutor(2, multiprocessing.get_context("spawn")),
    ],
    ids=["here", "threads", "processes"],
)
def test_an_interrupt_keeps_the_draws_of_running_chains(pool, karate, karate_fit, monkeypatch):
    def interrupted(job, *arguments):
        if not job.args[1].target_accept:  # Warm-up is over.
            threading.Timer(3, _thread.interrupt_main).start()
        update_each(job, *arguments)

    update_each = runner.update_each
    monkeypatch.setattr(runner, "update_each", interrupted)
    with pool() as executor, pytest.warns(lpm.ConvergenceWarning, match="interrupted"):
        fit = karate.sample(10**6, chains=2, cores=2, executor=executor, **QUIET)
    assert 0 < fit.idata["posterior"].sizes["draw"] < 10**6 and not fit.converged
    assert np.isfinite(fit.draws()["position"]).all()


@pytest.mark.parametrize("phase", [(rounds, "judge"), (sampling, "as_tree")])
def test_an_interrupt_after_sampling_loses_nothing(phase, karate, monkeypatch):
    def once(*arguments):
        monkeypatch.undo()
        press()

    monkeypatch.setattr(*phase, once)
    with pytest.warns(lpm.ConvergenceWarning, match="interrupted"):
        fit = karate.sample(200, **QUIET)
    assert fit.idata["posterior"]["intercept"].shape == (4, 200)


def test_one_chains_head_start_does_not_displace_a_finished_round(karate, monkeypatch):
    def second_chain_of_second_round(sampler, run, *rest):
        lengths.append(run.draws)
        if lengths.count(2000) == 2:
            raise KeyboardInterrupt
        return advance(sampler, run, *rest)

    lengths, advance = [], runner.advance
    monkeypatch.setattr(runner, "advance", second_chain_of_second_round)
    monkeypatch.setattr("bayeslpm.inference.diagnostics.MIN_ESS", 10**9)
    with pytest.warns(lpm.ConvergenceWarning, match="interrupted"):
        fit = karate.sample(max_draws=2000, tempering=False, cores=1, **QUIET)
    assert fit.idata["posterior"]["intercept"].shape == (4, 1000)


def test_an_interrupt_before_any_draw_raises(karate, monkeypatch):
    monkeypatch.setattr(warmup, "schedule", lambda *_: press())
    with pytest.raises(KeyboardInterrupt, match="before any draw"):
        karate.sample(**QUIET)


def test_compare_does_not_go_on_with_half_a_fit(karate, monkeypatch):
    def once(*arguments):
        monkeypatch.undo()
        press()

    monkeypatch.setattr(rounds, "judge", once)
    with pytest.raises(KeyboardInterrupt):
        lpm.compare({"m": karate}, folds=2, random_seed=1)
