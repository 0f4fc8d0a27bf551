"""Named settings for common tasks. Override one with `dataclasses.replace` or `--set`."""

from dataclasses import replace

from agree_decode.train.settings import Settings

_G2P = Settings()

_G2P_LARGE = replace(
    _G2P,
    encoder_size=128,
    readout_size=160,
    upper_layer=True,
    dropout=0.2,
    label_smoothing=0.05,
    epochs=36,
    check_every=2000,
)

_MT = Settings(
    source_unit="subwords",
    source_case="keep",
    source_normal_form="NFC",
    source_vocabulary=6000,
    target_unit="subwords",
    target_vocabulary=4000,
    max_length=250,
    embedding_size=192,
    encoder_size=160,
    encoder_layers=1,
    decoder_size=256,
    readout_size=192,
    upper_layer=True,
    tie_embeddings=True,
    learning_rate=0.004,
    matrix_learning_rate=0.02,
    weight_decay=0.05,
    dropout=0.25,
    label_smoothing=0.1,
    batch_size=128,
    batch_tokens=2048,
    epochs=10,
    check_every=250,
    select_by="loss",
    search="union",
    prune=4.0,
    tune_on="bleu",
)

_PAPER_LEARNING = replace(
    _G2P,
    encoder_layers=1,
    readout_size=500,
    optimizer="adadelta",
    learning_rate=1.0,
    schedule="constant",
    weight_decay=0.0,
    dropout=0.0,
    epochs=100,
    check_every=2000,
)

PRESETS = {
    "g2p-small": _G2P,
    "g2p-tiny": replace(
        _G2P,
        encoder_size=48,
        decoder_size=112,
        readout_size=80,
        dropout=0.05,
        epochs=36,
        check_every=800,
    ),
    "g2p-large": _G2P_LARGE,
    "g2p-low-resource": replace(
        _G2P,
        encoder_layers=1,
        encoder_size=96,
        decoder_size=128,
        matrix_learning_rate=0.02,
        dropout=0.3,
        label_smoothing=0.05,
        batch_size=64,
        epochs=16,
        min_updates=800,
        check_every=200,
    ),
    "translit": replace(_G2P_LARGE, target_unit="characters", epochs=20),
    "translit-small": replace(_G2P, target_unit="characters", dropout=0.15, epochs=12),
    "mt": _MT,
    "afrnn-paper": replace(
        _PAPER_LEARNING,
        network="afrnn",
        embedding_size=500,
        encoder_size=500,
        decoder_size=500,
        batch_size=64,
    ),
    "abrnn-paper": replace(
        _PAPER_LEARNING,
        network="abrnn",
        source_unit="words",
        source_case="keep",
        source_normal_form="NFC",
        max_length=250,
        embedding_size=620,
        encoder_size=1000,
        decoder_size=1000,
        batch_size=80,
        select_by="loss",
        search="union",
        tune_on="bleu",
    ),
}
