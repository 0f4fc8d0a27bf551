"""Decodes lines of running text: splits them into sentences, and copies unknown characters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, islice

from agree_decode.runtime.agreement.compounds import join_parts
from agree_decode.runtime.agreement.copying import SourceCopier
from agree_decode.runtime.agreement.text_decoding import TextDecoder
from agree_decode.runtime.bundle.agreement_manifest import Task
from agree_decode.runtime.datatypes.results import Hypothesis, Result
from agree_decode.runtime.datatypes.search_options import SearchOptions
from agree_decode.runtime.lexicon.lookup import LexiconLookup
from agree_decode.runtime.text.normalization import normalize_text
from agree_decode.runtime.text.sentences import split_sentences

_EMPTY_HYPOTHESIS = Hypothesis(text="", score=0.0, l2r=0.0, r2l=0.0, length=0)


@dataclass(frozen=True)
class LineDecoder:
    """Wraps the `TextDecoder` of one `Model.decode` call. A model of words passes through."""

    task: Task
    options: SearchOptions
    lexicon_lookup: LexiconLookup
    create_text_decoder: Callable[[SearchOptions], TextDecoder]
    splits_sentences: bool

    def decode_lines(self, lines: Sequence[str]) -> list[Result]:
        if not self.splits_sentences:
            return self._decode_sentences(lines)
        sentences_by_line = list(map(self._split_line, lines))
        results = iter(self._decode_sentences(list(chain.from_iterable(sentences_by_line))))
        return [
            self._join_sentences(line, list(islice(results, len(sentences))))
            for line, sentences in zip(lines, sentences_by_line, strict=True)
        ]

    def _split_line(self, line: str) -> list[str]:
        sentences = split_sentences(normalize_text(line))
        return sentences if len(sentences) > 1 and not self.lexicon_lookup(line) else [line]

    def _join_sentences(self, line: str, results: list[Result]) -> Result:
        if len(results) == 1:
            return results[0]
        position_counts = [
            len(result.source) if self.task.reads_characters else result.source.count(" ")
            for result in results[:-1]
        ]
        source_offsets = list(accumulate(position_counts, initial=0))
        return join_parts(self.task, line, results, source_offsets, " ", self.options)

    def _decode_sentences(self, sentences: Sequence[str]) -> list[Result]:
        task = self.task
        results = self.create_text_decoder(self.options).decode_texts(sentences)
        # A model with an open vocabulary copies by writing UNK.
        if not task.translates_words or task.source.vocabulary.is_open:
            return results
        # Unknown symbols are rare, so decoding their sentences again is cheaper than testing all.
        copiers = {
            index: SourceCopier(task, result.source)
            for index, result in enumerate(results)
            if result.unknown and not result.error
        }
        aligned_results = self.create_text_decoder(
            replace(self.options, alignments=True)
        ).decode_texts([copier.known_text for copier in copiers.values()])
        for (index, copier), result in zip(copiers.items(), aligned_results, strict=True):
            if result.error:
                results[index] = replace(results[index], hypotheses=(), error=result.error)
                continue
            hypotheses = tuple(
                copier.insert_copies(hypothesis, with_alignment=self.options.alignments)
                for hypothesis in result.hypotheses or [_EMPTY_HYPOTHESIS]
            )
            results[index] = replace(results[index], hypotheses=hypotheses, certified=False)
        return results
