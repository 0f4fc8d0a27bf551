"""The bilingual RNN language model that scores n-best lists."""
