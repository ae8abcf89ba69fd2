"""Install llama.cpp and a small open model for `make real-model`.

Usage: python scripts/real_model.py FOLDER MODEL

MODEL is one of the SmolLM2 family, such as HuggingFaceTB/SmolLM2-1.7B-Instruct.
It needs micromamba, and the Python packages gguf and huggingface_hub. It skips whatever the folder already has.
The model is converted here, because conda-forge's llama.cpp comes without its converter.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import gguf
import numpy
from huggingface_hub import snapshot_download

LLAMA_CPP = "llama.cpp=9222=cpu*"


def install_server(folder):
    if not shutil.which("micromamba"):
        sys.exit("llama.cpp is installed with micromamba, which is not on the PATH. Install it and try again.")
    channel = ["--override-channels", "--channel", "conda-forge"]
    subprocess.run(["micromamba", "create", "--quiet", "--yes", "--prefix", folder, *channel, LLAMA_CPP], check=True)


def read_tensors(file):
    """Yield the name and the values of each tensor in a safetensors file of bfloat16, a type that NumPy lacks."""
    with file.open("rb") as opened:
        header_size = int.from_bytes(opened.read(8), "little")
        header = json.loads(opened.read(header_size))
        header.pop("__metadata__", None)
        for name, tensor in header.items():
            if tensor["dtype"] != "BF16":
                sys.exit(f"{name} is of type {tensor['dtype']}, and only BF16 can be converted.")
            start, end = tensor["data_offsets"]
            opened.seek(8 + header_size + start)
            upper_halves = numpy.frombuffer(opened.read(end - start), dtype="<u2")
            yield name, (upper_halves.astype(numpy.uint32) << 16).view(numpy.float32).reshape(tensor["shape"])


def add_architecture(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer, source):
    tokenizer = json.loads((source / "tokenizer.json").read_text(encoding="utf-8"))
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer)


def interleave_halves(values, heads):
    """Reorder the rows of each head, because llama.cpp rotates neighbouring pairs and Transformers rotates halves."""
    return values.reshape(heads, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)


def add_tensors(writer, source, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, values in read_tensors(source / "model.safetensors"):
        if name.endswith("q_proj.weight"):
            values = interleave_halves(values, config["num_attention_heads"])
        if name.endswith("k_proj.weight"):
            values = interleave_halves(values, config["num_key_value_heads"])
        kind = gguf.GGMLQuantizationType.F32 if values.ndim == 1 else gguf.GGMLQuantizationType.Q8_0
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), gguf.quantize(values, kind), raw_dtype=kind)


def convert(source, target):
    """Write the model as one GGUF file, which gets its name only when it is whole."""
    config = json.loads((source / "config.json").read_text())
    unfinished = target.with_suffix(".part")
    writer = gguf.GGUFWriter(unfinished, "llama")
    add_architecture(writer, config)
    add_tokenizer(writer, source)
    add_tensors(writer, source, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.replace(target)


def main(folder, model):
    if not (folder / "llama.cpp/bin/llama-server").exists():
        install_server(folder / "llama.cpp")
    source = folder / model.rpartition("/")[2]
    if not (source / "model.gguf").exists():
        files = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
        snapshot_download(model, local_dir=source, allow_patterns=files)
        convert(source, source / "model.gguf")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve(), sys.argv[2])
