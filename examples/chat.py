"""Chats with a language model through onnxruntime-genai, and prints each token as it comes.

    pip install ".[genai]"
    python examples/chat.py FOLDER

The folder is one that genai's builder wrote. Each line of standard input is a turn, and the cache of the whole
conversation stays on the GPU.
"""

import argparse
import json
import operator
import os
import sys
from collections.abc import Iterator
from itertools import takewhile

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # genai reads it when it is loaded

import onnxruntime_genai as genai

import rocm_ep


class Chat:
    def __init__(self, folder: str, context: int) -> None:
        self.model, self.context, self.messages = genai.Model(folder), context, []
        self.tokenizer = genai.Tokenizer(self.model)
        parameters = genai.GeneratorParams(self.model)
        parameters.set_search_options(max_length=context)  # the cache's capacity
        self.generator = genai.Generator(self.model, parameters)
        self.cached: list[int] = []

    def reply(self, question: str, most_tokens: int) -> Iterator[str]:
        self.messages.append({"role": "user", "content": question})
        text = self.tokenizer.apply_chat_template(json.dumps(self.messages), add_generation_prompt=True)
        prompt = self.tokenizer.encode(text).tolist()
        if len(prompt) >= self.context:
            sys.exit(f"The conversation has filled its {self.context} tokens. Give a larger --context.")
        # A template may rewrite earlier turns, so keep only as much of the cache as still matches.
        kept = sum(1 for _ in takewhile(bool, map(operator.eq, self.cached, prompt[:-1])))
        self.generator.rewind_to(kept)
        self.generator.append_tokens(prompt[kept:])

        stream, answer = self.tokenizer.create_stream(), ""
        for _ in range(most_tokens):
            self.generator.generate_next_token()
            if self.generator.is_done():
                break
            answer += (piece := stream.decode(self.generator.get_next_tokens()[0]))
            yield piece
        self.messages.append({"role": "assistant", "content": answer})
        self.cached = self.generator.get_sequence(0).tolist()[:-1]  # the last may not have been through the model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", help="with genai_config.json")
    parser.add_argument("--context", type=int, default=2048, help="the most tokens in the conversation")
    parser.add_argument("--max-tokens", type=int, default=512, help="the most tokens in an answer")
    arguments = parser.parse_args()

    provider = rocm_ep.register_genai() or sys.exit("This example needs a GPU.")
    chat = Chat(arguments.folder, arguments.context)
    print(f"Running on {provider}. Type a message, or Ctrl-D to end.", file=sys.stderr)
    for line in sys.stdin:
        for piece in chat.reply(line.strip(), arguments.max_tokens):
            print(piece, end="", flush=True)
        print(flush=True)


if __name__ == "__main__":
    main()
