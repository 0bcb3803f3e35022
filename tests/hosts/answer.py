"""A user's script: answers with the model in its argument, through llama-cpp-python and a simulated NPU."""

import sys

import hexatile
import llama_cpp
import pytest

with pytest.raises(ValueError, match="use auto"):
    hexatile.load(compute="fast")
hexatile.load(compute="npu", simulate="sm8750", timeout_ms=60_000)
hexatile.load()
with pytest.raises(ValueError, match="before registering"):
    hexatile.load(compute="cpu")
with pytest.raises(KeyError):
    hexatile.counter("matmuls.gpu")

model = llama_cpp.Llama(
    sys.argv[1], n_gpu_layers=-1, n_ctx=256, n_threads=1, n_threads_batch=1, verbose=False
)
question = [{"role": "user", "content": "What is the capital of France?"}]
print(model.create_chat_completion(question, max_tokens=8, temperature=0)["choices"][0]["message"]["content"])
used = {unit: hexatile.counter(f"matmuls.{unit}") for unit in ("hvx", "hmx", "cpu")}
assert used["hvx"] > 0 and used["hmx"] > 0 and used["cpu"] == 0, used
