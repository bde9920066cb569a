"""Verification outlives a runtime that crashes, and holds the crash against the result."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from graphs import parse
from shared_data import ROOT

import splitv_onnx as sv
from splitv_onnx.checking.apart import process, worker
from splitv_onnx.checking.apart.session import Session, is_crash

IS_EMPTY = "n = Shape <end = 1> (x) m = Min(n, one) e = Sub(one, m)"
"""`e` is 1 for an empty batch, and otherwise 0."""
HARMS = {
    # The least integer over -1 traps on x86.
    "SIGFPE": "a = Mul(e, least) d = Sub(a, a) f = Sub(d, one) q = Div(a, f) z = Sub(q, q)",
    "memory": """s = Mul(e, huge) w = ConstantOfShape <value = int64[1] {1}> (s)
        q = ReduceSum(w) z = Sub(q, q)""",
}


def model(harm=None, last="Identity(t)"):
    body = (
        f"{IS_EMPTY} {HARMS[harm]} k = Cast <to = 1> (z) t = Add(x, k)"
        if harm
        else "t = Identity(x)"
    )
    text = f"g (float[n, 2] x) => (float[?, ?] y) {{ {body} y = {last} }}"
    return parse(text, one=[1], least=[-(2**63)], huge=[2**29], s2=[0, -1])


@pytest.fixture
def crashing():
    outcome = Session(model("SIGFPE"), with_library=False).attempt({"x": np.zeros((0, 2), "f")})
    if not is_crash(outcome):
        pytest.skip("this processor, or this onnxruntime, survives the division")
    return model("SIGFPE")


def test_a_result_that_crashes_fails(crashing):
    with pytest.raises(sv.VerificationError, match=r"empty batch, the source runs.*crashes"):
        sv.verify(model(), crashing)
    with pytest.raises(sv.VerificationError, match=r"the source fails cleanly.*crashes"):
        sv.verify(model(last="Reshape(t, s2)"), crashing)


def test_where_the_source_crashes_nothing_is_expected_and_the_rest_is_checked(crashing):
    assert "alike (other lengths)" in sv.verify(crashing, model())
    assert "alike (other lengths)" in sv.verify(crashing, crashing)


def test_a_crash_that_needs_the_runtimes_own_rewrites():
    head, w = "g (float[n, 3, 2] x) => (float[3, n, 2] y)", np.ones((3, 2, 2), "f")
    fused = parse(f"{head} {{ t = Transpose <perm = [1, 0, 2]> (x) y = MatMul(t, w) }}", w=w)
    body = "t = Transpose <perm = [1, 0, 2]> (x) a = Neg(t) b = Neg(a) y = MatMul(b, w)"
    apart = parse(f"{head} {{ {body} }}", w=w)
    empty = {"x": np.zeros((0, 3, 2), "f")}
    assert not is_crash(Session(fused, with_library=False).attempt(empty))
    if not is_crash(Session(fused, with_library=False, rewrites=True).attempt(empty)):
        pytest.skip("this onnxruntime's fused product takes an empty batch")
    with pytest.raises(sv.VerificationError, match=r"rewrites on.*crashes"):
        sv.verify(apart, fused)


def test_a_run_that_takes_gigabytes_is_ended():
    assert "alike (other lengths)" in sv.verify(model("memory"), model())
    with pytest.raises(sv.VerificationError, match="far more memory"):
        sv.verify(model(), model("memory"))


@pytest.mark.slow
def test_a_run_that_never_ends_is_ended():
    loop = """c = Mul(e, most) z = Loop(c, , e) <body = b (int64 i, bool go, int64[1] v) =>
        (bool more, int64[1] u) { more = Identity(go) u = Sub(v, v) }>"""
    text = f"g (float[n, 2] x) => (float[n, 2] y) {{ {IS_EMPTY} {loop} k = Cast <to = 1> (z) y = Add(x, k) }}"
    with pytest.raises(sv.VerificationError, match="far longer"):
        sv.verify(model(), parse(text, one=[1], most=[2**62]))


def test_a_session_outlives_its_worker():
    session, feeds = Session(model(), with_library=False), {"x": np.ones((1, 2), "f")}
    child = process.current()._child
    child.kill()
    child.wait()
    assert session.attempt(feeds)["y"].tolist() == [[1, 1]]


def test_one_worker_serves_many_verifications_and_keeps_no_model():
    first = process.current()
    sv.verify(model(), model())
    assert (process.current() is first, first.keys) == (True, set())


def test_threads_verify_side_by_side():
    with ThreadPoolExecutor(2) as pool:
        verdicts = list(pool.map(lambda _: sv.verify(model(), model()), range(4)))
    assert verdicts == [sv.verify(model(), model())] * 4


def test_a_worker_that_cannot_start_is_explained(monkeypatch):
    monkeypatch.setattr(worker, "__file__", "missing.py")
    with ThreadPoolExecutor(1) as pool, pytest.raises(sv.UnavailableError, match=r"missing\.py"):
        pool.submit(sv.verify, model(), model()).result()


def test_a_script_needs_no_main_guard(tmp_path):
    onnx.save(model(), tmp_path / "m.onnx")
    script = "print('start')\nimport splitv_onnx\nprint(splitv_onnx.verify('m.onnx', 'm.onnx')[:8])"
    (tmp_path / "script.py").write_text(script)
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-X", "dev", "script.py"]
    done = subprocess.run(
        command, cwd=tmp_path, env=env, capture_output=True, text=True, check=True
    )
    assert (done.stdout.split(), "ResourceWarning" in done.stderr) == (["start", "verified"], False)
