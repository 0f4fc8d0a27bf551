"""Rescore the shards of an n-best list on a Ray cluster, as `agree-decode rescore` does.

    python examples/rescore_with_ray.py --model scorer --lists part-*.nbest --sources part-*.de \\
        --output-directory rescored

The sentence ids of each shard count from 0 in its own source file. Set RAY_ADDRESS to use a
running cluster. Every node needs agree-decode, and must see this working directory.
"""

import argparse
import contextlib
from functools import partial
from pathlib import Path

from ray_cluster import connect_to_ray


def rescore_shard(shard, common_arguments, working_directory):
    from agree_decode.cli.commands.rescore import rescore

    arguments = [f"--{name}={path}" for name, path in shard.items()]
    with contextlib.chdir(working_directory):
        rescore.main([*common_arguments, *arguments], standalone_mode=False)
    return shard


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", action="append", required=True, help="repeatable")
    parser.add_argument("--lists", nargs="+", type=Path, required=True, help="the shards")
    parser.add_argument("--sources", nargs="+", required=True, help="one file for each shard")
    parser.add_argument("--output-directory", type=Path, required=True)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--gpu", action="store_true", help="give each worker a GPU")
    options = parser.parse_args()
    output_paths = [options.output_directory / path.name for path in options.lists]
    if not len(options.sources) == len(options.lists) == len(set(output_paths)):
        parser.error("each file of --lists needs a distinct name, and one file of --sources")
    options.output_directory.mkdir(parents=True, exist_ok=True)
    shards = [
        {"input": str(input_path), "source": source_path, "output": str(output_path)}
        for input_path, source_path, output_path in zip(
            options.lists, options.sources, output_paths, strict=True
        )
    ]
    arguments = [f"--model={model}" for model in options.model]
    arguments += ["--threads=1", f"--device={'cuda' if options.gpu else 'cpu'}"]
    with connect_to_ray() as ray:
        dataset = ray.data.from_items(shards, override_num_blocks=len(shards)).map(
            partial(rescore_shard, common_arguments=arguments, working_directory=Path.cwd()),
            compute=ray.data.TaskPoolStrategy(size=options.workers),
            num_gpus=int(options.gpu),
        )
        dataset.materialize()


if __name__ == "__main__":
    main()
