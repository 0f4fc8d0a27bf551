#!/bin/sh
# Agreement search, then n-best reranking, with the built-in models. `make demo` runs this.
set -eu
directory=$(mktemp -d)
trap 'rm -r "$directory"' EXIT
cd "$directory"

echo '1. Agreement search: the score of each direction, and a certificate of optimality'
echo blorptastic | agree-decode decode --format jsonl

printf '\n2. N-best lists from a small left-to-right model, whose first choices are wrong\n'
printf 'eleven\nenvied\n' > words.txt
agree-decode decode --model g2p-en-fast --no-lexicon --search l2r --n-best 3 --format moses \
    --input words.txt | tee words.nbest

printf '\n3. The winners, after reranking with both directions of a larger model\n'
printf 'l2r= 1\nAgreement_l2r= 1\nAgreement_r2l= 1\n' > weights
agree-decode rerank --model g2p-en --weights weights --source words.txt --input words.nbest
