"""The older launcher: `rushlight run`, but each rank also gets `--local-rank=N` unless `--use-env` is given."""

from rushlight.distributed import run

if __name__ == "__main__":
    parser = run.make_parser()
    parser.add_argument("--use-env", "--use_env", action="store_true", help="do not pass --local-rank to the script")
    options = parser.parse_args()
    run.launch(options, passes_local_rank=not options.use_env)
