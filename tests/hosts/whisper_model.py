"""Write openai/whisper-tiny in whisper.cpp's format, with F16 matrices."""

import json
import re
import struct
import sys
from pathlib import Path

import numpy as np
from gguf.vocab import bytes_to_unicode
from huggingface_hub import hf_hub_download

NAMES = {
    "^model.": "",
    "layers": "blocks",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "final_layer_norm": "mlp_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
}
SIZES = (
    "vocab_size max_source_positions d_model encoder_attention_heads encoder_layers "
    "max_target_positions d_model decoder_attention_heads decoder_layers num_mel_bins"
)


def fetch(name: str) -> bytes:
    return Path(hf_hub_download("openai/whisper-tiny", name)).read_bytes()


def integers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


def main() -> None:
    config = json.loads(fetch("config.json"))
    parts = [b"lmgg", integers(*(config[name] for name in SIZES.split()), 1)]
    filters = np.array(json.loads(fetch("preprocessor_config.json"))["mel_filters"], np.float32)
    parts += [integers(*filters.shape), filters.tobytes()]

    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    vocabulary = json.loads(fetch("vocab.json"))
    parts.append(integers(len(vocabulary)))
    for token in sorted(vocabulary, key=vocabulary.get):
        parts += [integers(len(token)), bytes(byte_of[letter] for letter in token)]

    weights = fetch("model.safetensors")
    start = 8 + int.from_bytes(weights[:8], "little")
    for name, entry in json.loads(weights[8:start]).items():
        if name == "__metadata__":
            continue
        for pattern, replacement in NAMES.items():
            name = re.sub(pattern, replacement, name)
        begin, end = entry["data_offsets"]
        values = np.frombuffer(weights[start + begin : start + end], np.float32).reshape(entry["shape"])
        is_half = values.ndim > 1 and "positional" not in name
        if re.search(r"conv\d.bias", name):
            values = values[:, None]
        parts += [integers(values.ndim, len(name), is_half, *reversed(values.shape)), name.encode()]
        parts.append(values.astype(np.float16 if is_half else np.float32).tobytes())
    Path(sys.argv[1]).write_bytes(b"".join(parts))


if __name__ == "__main__":
    main()
