"""Metrics of hypotheses against references, in percent."""

from agree_decode.runtime.errors import OptionError
from agree_decode.runtime.metrics import error_rates, transliteration
from agree_decode.runtime.metrics.base import Metric
from agree_decode.runtime.metrics.translation import SacreBleuMetric

METRICS: dict[str, Metric] = {
    "wer": error_rates.WORD_ERROR_RATE,
    "per": error_rates.PHONE_ERROR_RATE,
    "acc": transliteration.ACCURACY,
    "fscore": transliteration.F_SCORE,
    "mrr": transliteration.RECIPROCAL_RANK,
    "map": transliteration.AVERAGE_PRECISION,
    "bleu": SacreBleuMetric("BLEU"),
    "chrf": SacreBleuMetric("CHRF"),
    "ter": SacreBleuMetric("TER"),
}


def get_metric(name: str, tokenize: str = "13a") -> Metric:
    """Return the metric `name`. `tokenize` selects sacreBLEU's tokenizer for BLEU."""
    if name not in METRICS:
        raise OptionError(f"metric must be one of {', '.join(METRICS)}, not {name!r}")
    return SacreBleuMetric("BLEU", tokenize) if name == "bleu" else METRICS[name]
