"""Decode, pronounce, score and rerank, without PyTorch. `agree_decode` offers the same names."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agree_decode.runtime.agreement.model import Model as Model
    from agree_decode.runtime.agreement.model import load as load
    from agree_decode.runtime.analysis.report import analyze as analyze
    from agree_decode.runtime.datatypes.nbest import Candidate as Candidate
    from agree_decode.runtime.datatypes.nbest import NBest as NBest
    from agree_decode.runtime.datatypes.results import Hypothesis as Hypothesis
    from agree_decode.runtime.datatypes.results import PairScore as PairScore
    from agree_decode.runtime.datatypes.results import Result as Result
    from agree_decode.runtime.datatypes.search_options import SearchOptions as SearchOptions
    from agree_decode.runtime.errors import AgreeDecodeError as AgreeDecodeError
    from agree_decode.runtime.errors import BundleError as BundleError
    from agree_decode.runtime.errors import DeviceError as DeviceError
    from agree_decode.runtime.errors import ExportError as ExportError
    from agree_decode.runtime.errors import InputError as InputError
    from agree_decode.runtime.errors import OptionError as OptionError
    from agree_decode.runtime.errors import TrainingError as TrainingError
    from agree_decode.runtime.formats.corpus import read_pairs as read_pairs
    from agree_decode.runtime.formats.moses_nbest import read_lists as read_lists
    from agree_decode.runtime.lexicon.user import Lexicon as Lexicon
    from agree_decode.runtime.lexicon.user import load_lexicon as load_lexicon
    from agree_decode.runtime.metrics.base import Item as Item
    from agree_decode.runtime.metrics.evaluation import Evaluation as Evaluation
    from agree_decode.runtime.metrics.evaluation import evaluate as evaluate
    from agree_decode.runtime.pronouncing.pronouncer import Pronouncer as Pronouncer
    from agree_decode.runtime.pronouncing.pronouncer import pronounce as pronounce
    from agree_decode.runtime.pronouncing.results import Pronunciation as Pronunciation
    from agree_decode.runtime.pronouncing.results import Sentence as Sentence
    from agree_decode.runtime.pronouncing.results import UnreadTextWarning as UnreadTextWarning
    from agree_decode.runtime.pronouncing.results import Word as Word
    from agree_decode.runtime.reranking.features import load_feature as load_feature
    from agree_decode.runtime.reranking.reranker import rerank as rerank
    from agree_decode.runtime.reranking.rescoring import Feature as Feature
    from agree_decode.runtime.reranking.rescoring import rescore as rescore
    from agree_decode.runtime.reranking.tuning.tuner import Tuning as Tuning
    from agree_decode.runtime.reranking.tuning.tuner import tune as tune
    from agree_decode.runtime.scorer.model import Scorer as Scorer
    from agree_decode.runtime.scorer.model import load_scorer as load_scorer
else:
    from agree_decode.runtime.lazy import create_lazy_accessors

    __getattr__, __dir__ = create_lazy_accessors(__name__)
