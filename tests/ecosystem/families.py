"""The models and layers that are compared, at small sizes."""

_SIZES = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 72}
_TEXT = {**_SIZES, "vocab_size": 100, "pad_token_id": 1}
_DECODER = {**_TEXT, "num_key_value_heads": 2, "head_dim": 12}
_EXPERTS = {**_DECODER, "num_local_experts": 4, "num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 20}
_STACKS = {
    f"{half}_{name}": size
    for half in ("encoder", "decoder")
    for name, size in {"layers": 2, "attention_heads": 4, "ffn_dim": 72}.items()
} | {"d_model": 48, "vocab_size": 100, "pad_token_id": 1}
_T5 = {"d_model": 48, "d_kv": 12, "d_ff": 72, "num_layers": 2, "num_heads": 4, "vocab_size": 100}
_PATCHES = {**_SIZES, "image_size": 64, "patch_size": 16}
_WAVE = {**_SIZES, "conv_dim": [20] * 7, "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 4}


def _all(names, kind, settings):
    return dict.fromkeys(names.split(), (kind, settings))


# The kind of input and the settings, by model type.
TRANSFORMERS = {
    **_all("bert roberta albert electra deberta-v2 mpnet modernbert mobilebert", "text", _TEXT),
    **_all("gpt2 gpt_neox gpt_bigcode opt bloom falcon phi mamba", "text", _TEXT),
    **_all("llama mistral qwen2 qwen3 gemma2 gemma3_text phi3 olmo2 starcoder2", "text", _DECODER),
    **_all("mixtral qwen3_moe", "text", _EXPERTS),
    "distilbert": ("text", {"dim": 48, "n_layers": 2, "n_heads": 4, "hidden_dim": 72, "vocab_size": 100}),
    "longformer": ("text", {**_TEXT, "attention_window": 4}),
    "xlnet": ("text", {"d_model": 48, "n_layer": 2, "n_head": 4, "d_head": 12, "d_inner": 72, "vocab_size": 100}),
    **_all("bart m2m_100 pegasus", "translation", _STACKS),
    **_all("t5 mt5", "translation", _T5),
    **_all("vit deit beit dinov2 clip_vision_model siglip_vision_model", "image", _PATCHES),
    "swin": ("image", {"image_size": 64, "embed_dim": 12, "depths": [2, 2], "num_heads": [2, 4], "window_size": 4}),
    "convnext": ("image", {"hidden_sizes": [8, 16, 24, 32], "depths": [1] * 4}),
    "resnet": ("image", {"hidden_sizes": [16, 24, 32, 48], "depths": [1] * 4}),
    **_all("segformer mobilenet_v2", "image", {}),
    **_all("wav2vec2 hubert wavlm", "wave", _WAVE),
    "whisper": ("spectrogram", {**_STACKS, "max_source_positions": 30}),
}

IMAGE_MODELS = [
    "resnet10t", "resnest14d", "densenet121", "regnety_002", "efficientnet_b0", "mobilenetv3_small_050", "ghostnet_100",
    "repvgg_a0", "nf_regnet_b0", "hrnet_w18_small", "convnext_atto", "vit_tiny_patch16_224",
    "xcit_nano_12_p16_224", "levit_128s", "mobilevit_xxs", "maxvit_rmlp_pico_rw_256", "eva02_tiny_patch14_224",
    "poolformer_s12", "gmixer_12_224", "pvt_v2_b0", "edgenext_xx_small", "swin_tiny_patch4_window7_224",
]  # fmt: skip

VISION_MODELS = [
    "alexnet", "vgg11_bn", "resnet18", "squeezenet1_1", "densenet121", "inception_v3", "mobilenet_v2",
    "mobilenet_v3_small", "vit_b_32",
]  # fmt: skip

# Each takes the graph library's `nn` and the tensor library's.
GRAPH_LAYERS = {
    "GCNConv": lambda graphs, nn: graphs.GCNConv(-1, 6),
    "SAGEConv": lambda graphs, nn: graphs.SAGEConv(8, 6, aggr=["mean", "max", "std"]),
    "GATConv": lambda graphs, nn: graphs.GATConv(8, 6, heads=2),
    "GATv2Conv": lambda graphs, nn: graphs.GATv2Conv(8, 6, heads=2),
    "GraphConv": lambda graphs, nn: graphs.GraphConv(8, 6),
    "GINConv": lambda graphs, nn: graphs.GINConv(graphs.MLP([8, 9, 6])),
    "GINEConv": lambda graphs, nn: graphs.GINEConv(nn.Linear(8, 6)),
    "NNConv": lambda graphs, nn: graphs.NNConv(8, 6, nn.Linear(8, 48)),
    "EdgeConv": lambda graphs, nn: graphs.EdgeConv(nn.Linear(16, 6)),
    "ChebConv": lambda graphs, nn: graphs.ChebConv(8, 6, 3),
    "SGConv": lambda graphs, nn: graphs.SGConv(8, 6, 2),
    "RGCNConv": lambda graphs, nn: graphs.RGCNConv(8, 6, 3),
    "TransformerConv": lambda graphs, nn: graphs.TransformerConv(8, 6, heads=2),
    "GatedGraphConv": lambda graphs, nn: graphs.GatedGraphConv(8, 2),
    "GraphUNet": lambda graphs, nn: graphs.GraphUNet(8, 7, 6, 2),
}
