from benchmarks import gpu


def test_the_gpu_script_trains_both_models_at_toy_sizes():
    table = gpu.run(tiny=True)
    assert [name.split(",")[0] for name in table.index] == ["WSI-LLaVA"] * 2 + ["HistGen"] * 2
    assert (table[["plain s", "aligned s"]] > 0).all(axis=None)


def test_its_full_size_language_model_has_seven_billion_weights(monkeypatch):
    monkeypatch.setattr(gpu, "DEVICE", gpu.torch.device("meta"))
    model = gpu.wsi_llava(576, tiny=False).language_model
    assert round(model.num_parameters() / 1e9, 1) == 6.7
