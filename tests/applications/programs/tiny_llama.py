"""Writes a small llama with random weights: tiny_llama.py FILE [LAYERS]."""

import sys

import gguf
import numpy

WIDTH, FEED_FORWARD, HEADS, KEY_HEADS, VOCABULARY = 256, 512, 4, 2, 512
KEY_WIDTH = WIDTH * KEY_HEADS // HEADS
LAYER_MATRICES = {
    "attn_q": (WIDTH, WIDTH),
    "attn_k": (KEY_WIDTH, WIDTH),
    "attn_v": (KEY_WIDTH, WIDTH),
    "attn_output": (WIDTH, WIDTH),
    "ffn_gate": (FEED_FORWARD, WIDTH),
    "ffn_up": (FEED_FORWARD, WIDTH),
    "ffn_down": (WIDTH, FEED_FORWARD),
}


def add_shape(model, layers):
    model.add_block_count(layers)
    model.add_context_length(2048)
    model.add_embedding_length(WIDTH)
    model.add_feed_forward_length(FEED_FORWARD)
    model.add_head_count(HEADS)
    model.add_head_count_kv(KEY_HEADS)
    model.add_layer_norm_rms_eps(1e-5)
    model.add_rope_dimension_count(WIDTH // HEADS)
    model.add_vocab_size(VOCABULARY)


def add_vocabulary(model):
    kind = gguf.TokenType
    tokens = {"<unk>": kind.UNKNOWN, "<s>": kind.CONTROL, "</s>": kind.CONTROL}
    tokens |= {f"<0x{byte:02X}>": kind.BYTE for byte in range(256)}
    tokens |= {f"\u2581word{number}": kind.NORMAL for number in range(VOCABULARY - len(tokens))}
    model.add_tokenizer_model("llama")
    model.add_token_list(list(tokens))
    model.add_token_types(list(tokens.values()))
    model.add_token_scores([0.0] * VOCABULARY)
    model.add_unk_token_id(0)
    model.add_bos_token_id(1)
    model.add_eos_token_id(2)


def add_weights(model, layers):
    matrices = dict.fromkeys(("token_embd", "output"), (VOCABULARY, WIDTH))
    norms = ["output_norm"]
    for layer in range(layers):
        matrices |= {f"blk.{layer}.{name}": shape for name, shape in LAYER_MATRICES.items()}
        norms += [f"blk.{layer}.attn_norm", f"blk.{layer}.ffn_norm"]
    random, encoding = numpy.random.default_rng(0), gguf.GGMLQuantizationType.Q8_0
    for name, shape in matrices.items():
        weights = random.normal(0, 0.02, shape).astype(numpy.float32)
        model.add_tensor(f"{name}.weight", gguf.quantize(weights, encoding), raw_dtype=encoding)
    for name in norms:
        model.add_tensor(f"{name}.weight", numpy.ones(WIDTH, numpy.float32))


def main(path, layers=4):
    model = gguf.GGUFWriter(path, "llama")
    add_shape(model, int(layers))
    add_vocabulary(model)
    add_weights(model, int(layers))
    model.write_header_to_file()
    model.write_kv_data_to_file()
    model.write_tensors_to_file()
    model.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
