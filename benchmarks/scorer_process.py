"""Answers each JSON line, a post or a list of them, with verdicts. Any checkout's Python runs it, with a model."""

import json
import sys

from deadpan import Scorer

if __name__ == "__main__":
    with Scorer(sys.argv[1]) as scorer:
        for line in sys.stdin:
            request = json.loads(line)
            response = list(scorer.score_many(request)) if isinstance(request, list) else scorer.score(request)
            print(json.dumps(response), flush=True)
