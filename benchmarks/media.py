"""Posts with images, compared with the paper's unoptimised steps: fp32, and a description for every image."""

import random

import numpy as np
import torch
import transformers
from PIL import Image
from rapidocr import RapidOCR
from tests.support.media import create_inline_media, create_video_bytes, encode_image

from benchmarks import peers
from benchmarks.common import measure_throughput, parse_arguments, print_result
from deadpan import Scorer
from deadpan.files.reader import read_labelled_posts
from deadpan.settings import BuildSettings
from deadpan.system import get_usable_core_count
from deadpan_training.config.vision import SiglipRecipe


def load_baseline():
    torch.set_num_threads(get_usable_core_count())
    siglip = SiglipRecipe(architecture="siglip").encoder
    describer = BuildSettings().describer
    describe = transformers.pipeline("image-text-to-text", describer, dtype=torch.float32)
    describe.processor.image_processor.do_image_splitting = False
    paired_model = transformers.AutoModel.from_pretrained(siglip)
    image_processor = transformers.AutoImageProcessor.from_pretrained(siglip)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(siglip)
    encode = transformers.pipeline("feature-extraction", peers.MODEL)
    run_ocr = RapidOCR(params={"Global.log_level": "error"})

    @torch.inference_mode()
    def score_post(post):
        image = Image.open(post["media"][0]["path"]).convert("RGB")
        content = [
            {"type": "image", "image": image},
            {"type": "text", "text": "Describe this image in one factual sentence."},
        ]
        (reply,) = describe(text=[{"role": "user", "content": content}], max_new_tokens=32, return_full_text=False)
        encode(
            [post["text"], reply["generated_text"], " ".join(run_ocr(np.asarray(image)).txts or "-")], truncation=True
        )
        ids = tokenizer(
            post["text"], padding="max_length", max_length=64, truncation=True, return_tensors="pt"
        ).input_ids
        paired_model(input_ids=ids, **image_processor(image, return_tensors="pt"))

    return lambda posts: list(map(score_post, posts))


def main():
    options = parse_arguments(__doc__, posts=48)
    posts = [
        {"text": post.text, "media": [{"path": str(file.parent / post.media[0].path)}]}
        for file in options.files
        for post, _ in read_labelled_posts(file)
    ]
    random.Random(0).shuffle(posts)
    timed_posts = posts[: options.posts]
    spare_images = [Image.open(post["media"][0]["path"]).convert("RGB") for post in posts[-22:]]
    with Scorer(allow_media_paths=True) as scorer:

        def measure_rate(posts):
            return measure_throughput(lambda posts: list(scorer.score_many(posts)), posts)

        measure_rate(posts[-26:-22])
        cold_rate = measure_rate(timed_posts)
        cached_rate = measure_rate(timed_posts)
        large = [
            {"media": [create_inline_media(encode_image(image.resize((4_000, 3_000)), "JPEG"))]}
            for image in spare_images[:6]
        ]
        print_result("12-megapixel images", f"{measure_rate(large):.1f} posts/s")
        for seconds, first in ((4, 6), (40, 14)):
            scenes = (
                [image.resize((640, 480)) for image in spare_images[start : start + 4]] for start in (first, first + 4)
            )
            clips = [
                {"media": [create_inline_media(create_video_bytes(clip_scenes, frames_each=3 * seconds))]}
                for clip_scenes in scenes
            ]
            print_result(f"Videos of {seconds} s with four scenes", f"{measure_rate(clips):.1f} posts/s")
    baseline = load_baseline()
    baseline(timed_posts[-1:])
    baseline_rate = measure_throughput(baseline, timed_posts[:5])
    print_result("The paper's steps, unoptimised", f"{baseline_rate:.2f} posts/s")
    print_result("New images", f"{cold_rate:.1f} posts/s, {cold_rate / baseline_rate:.1f} × unoptimised")
    print_result("Repeated images", f"{cached_rate:,.0f} posts/s, {cached_rate / cold_rate:.0f} × new")


if __name__ == "__main__":
    main()
