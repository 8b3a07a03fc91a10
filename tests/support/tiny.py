"""Encoders with random weights, and labelled posts of our own, so that training takes seconds."""

import json
import random

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from tests.support.contrasts import generate_contrast_posts
from tests.support.media import create_image_bytes

SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "num_hidden_layers": 2}


def generate_labelled_posts(count, seed):
    posts = random.Random(seed).sample(list(generate_contrast_posts(seed)), count)
    return [
        {"id": f"{seed}-{index}", "text": post.text, "lang": post.lang, "labels": labels.model_dump()}
        for index, (post, labels) in enumerate(posts)
    ]


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_source(directory, count=600, images=False):
    """Write train, dev and test files. With `images`, a sarcastic post has a red image and any other a blue one."""
    for seed, (split, size) in enumerate({"train": count, "dev": count // 3, "test": count // 3}.items()):
        posts = generate_labelled_posts(size, seed)
        directory.mkdir(parents=True, exist_ok=True)
        for index, post in enumerate(posts if images else ()):
            colour = (220, index, 30) if post["labels"]["sarcastic"] else (30, index, 220)
            (directory / f"{post['id']}.png").write_bytes(create_image_bytes(colour=colour, size=(32, 32)))
            post["media"] = [{"path": f"{post['id']}.png"}]
        write_lines(directory / f"{split}.jsonl", posts)
    return directory


def write_tokenizer(directory, template):
    words = sorted(
        {word for post, _ in generate_contrast_posts(0) for word in post.text.lower().replace(",", " ").split()}
    )
    vocabulary = {word: index for index, word in enumerate(["[UNK]", "[SEP]", "[CLS]", *words])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing(template, special_tokens=[("[SEP]", 1), ("[CLS]", 2)])
    directory.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(directory / "tokenizer.json"))
    return len(vocabulary)


def write_bert(directory):
    from transformers import BertConfig, BertModel

    torch.manual_seed(0)
    return _save_pretrained(
        BertModel(BertConfig(vocab_size=write_tokenizer(directory, "[CLS] $A [SEP]"), **SIZES)), directory
    )


def write_xlm_roberta(directory):
    """Write an encoder with a Unigram tokenizer and XLM-R's special tokens."""
    from transformers import XLMRobertaConfig, XLMRobertaModel

    tokenizer = Tokenizer(models.Unigram())
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    trainer = trainers.UnigramTrainer(
        vocab_size=400, special_tokens=["<s>", "<pad>", "</s>", "<unk>"], unk_token="<unk>", show_progress=False
    )
    tokenizer.train_from_iterator((post.text for post, _ in generate_contrast_posts(0)), trainer)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 2)])
    directory.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(directory / "tokenizer.json"))
    torch.manual_seed(0)
    return _save_pretrained(
        XLMRobertaModel(XLMRobertaConfig(vocab_size=tokenizer.get_vocab_size(), **SIZES)), directory
    )


def write_siglip(directory):
    from transformers import SiglipConfig, SiglipModel

    torch.manual_seed(0)
    text = {"vocab_size": write_tokenizer(directory, "$A [SEP]"), "bos_token_id": 2, "eos_token_id": 1, **SIZES}
    return _save_pretrained(SiglipModel(SiglipConfig(text_config=text, vision_config=SIZES)), directory)


def write_clip(directory):
    from transformers import CLIPConfig, CLIPModel

    torch.manual_seed(0)
    sizes = {"hidden_act": "gelu", **SIZES}
    text = {"vocab_size": write_tokenizer(directory, "[CLS] $A [SEP]"), "bos_token_id": 2, "eos_token_id": 1, **sizes}
    return _save_pretrained(CLIPModel(CLIPConfig(text_config=text, vision_config=sizes, projection_dim=24)), directory)


def write_recipe(path, encoder):
    path.write_text(
        f"""
        name = "tiny"
        members = [
          {{ name = "encoder", architecture = "transformer", encoder = "{encoder}", learning_rate = 3e-3 }},
          {{ name = "ngrams", architecture = "ngrams", hash_bits = 13 }},
        ]
        """
    )
    return path


def _save_pretrained(model, directory):
    (directory / "config.json").write_text(model.config.to_json_string(use_diff=False))
    save_file(model.state_dict(), directory / "model.safetensors")
    return model.eval()
