"""The served text head: each member's logits for a post and its context, combined by the post's language."""

import torch
from torch import Tensor, nn

from deadpan.schemas.emotions import EMOTIONS, Emotion
from deadpan_training.config.languages import LANGUAGES, MIN_LANGUAGE_COUNT
from deadpan_training.modeling.logits import EMOTION, LANGUAGE_START, LOGIT_COUNT, SARCASM, SURFACE_EMOTION

_MASKED_LOGIT = -40.0


class TaskCombiner(nn.Module):
    """A weighted sum of the members' logits for one task, with weights and a bias per language."""

    def __init__(self, supports_language: Tensor, first_column: int, class_count: int) -> None:
        super().__init__()
        self.first_column = first_column
        self.class_count = class_count
        self.weight = nn.Parameter(supports_language / supports_language.sum(1, keepdim=True))
        self.bias = nn.Parameter(torch.zeros(len(supports_language), class_count))

    def forward(self, language_probabilities: Tensor, member_logits: Tensor) -> Tensor:
        task_logits = member_logits.narrow(2, self.first_column, self.class_count)
        member_weights = language_probabilities @ self.weight
        return (member_weights[:, :, None] * task_logits).sum(1) + language_probabilities @ self.bias


class EnsembleCombiner(nn.Module):
    """Logistic stacking of the members' logits. Its weights are fitted on dev, which also calibrates them."""

    language_id_weights: Tensor
    """Each member's weight in language identification. Only members trained on every language count."""

    def __init__(
        self,
        languages_by_member: list[list[str] | None],
        language_count: int = MIN_LANGUAGE_COUNT,
        context_column: int = SARCASM,
    ) -> None:
        super().__init__()
        languages = LANGUAGES[:language_count]
        supports_language = torch.tensor(
            [[float(tags is None or language in tags) for tags in languages_by_member] for language in languages]
        ).clamp(min=1e-3)
        supports_all = supports_language.prod(0)
        self.register_buffer("language_id_weights", supports_all / supports_all.sum(), persistent=False)
        self.language_start = LANGUAGE_START
        self.input_dim = LANGUAGE_START + language_count
        self.output_dim = LOGIT_COUNT
        self.sarcasm = TaskCombiner(supports_language, SARCASM, 1)
        self.emotion = TaskCombiner(supports_language, EMOTION.start, len(EMOTIONS))
        self.surface_emotion = TaskCombiner(supports_language, SURFACE_EMOTION.start, len(EMOTIONS))
        self.context_column = context_column
        self.context_weight = nn.Parameter(torch.zeros_like(supports_language))
        # Added to the emotion logits in proportion to the probability of sarcasm.
        self.sarcasm_emotion_shift = nn.Parameter(torch.zeros(len(EMOTIONS)))

    def forward(self, post_logits: Tensor, context_logits: Tensor) -> Tensor:
        """Map two [posts, members, input_dim] tensors to [posts, LOGIT_COUNT]. Absent context is zeros."""
        language_logits = (post_logits[:, :, self.language_start :] * self.language_id_weights[:, None]).sum(1)
        language_probabilities = language_logits.softmax(1)
        context_weights = language_probabilities @ self.context_weight
        context_term = (context_weights * context_logits[:, :, self.context_column]).sum(1, keepdim=True)
        sarcasm = self.sarcasm(language_probabilities, post_logits) + context_term
        emotion_shift = sarcasm.detach().sigmoid() * self.sarcasm_emotion_shift
        emotion = self.emotion(language_probabilities, post_logits) + emotion_shift
        surface_emotion = self.surface_emotion(language_probabilities, post_logits)
        return torch.cat([sarcasm, torch.zeros_like(sarcasm), emotion, surface_emotion, language_logits], 1)[
            :, : self.output_dim
        ]


class EnsembleHead(nn.Module):
    """The `NAME_head` graph: from the members' concatenated embeddings to the logits of the three tasks."""

    emotion_mask: Tensor
    """Added to the emotion logits, so that emotions absent from training get no probability."""

    def __init__(
        self, heads: list[nn.Module], embedding_dims: list[int], combiner: EnsembleCombiner, emotions: list[Emotion]
    ) -> None:
        super().__init__()
        self.heads = nn.ModuleList(heads)
        self.embedding_dims = embedding_dims
        self.combiner = combiner
        self.emotion_start = EMOTION.start
        self.surface_emotion_start = SURFACE_EMOTION.start
        emotion_mask = torch.tensor([0.0 if emotion in emotions else _MASKED_LOGIT for emotion in EMOTIONS])
        self.register_buffer("emotion_mask", emotion_mask)

    def forward(self, text: Tensor, thread: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The argument names are Triton tensor names. `thread` is the context embedding."""
        return self.split_by_task(self.compute_logits(text, thread))

    def compute_logits(self, text_embeddings: Tensor, context_embeddings: Tensor) -> Tensor:
        """Return [posts, LOGIT_COUNT]. A post without context has a zero row in `context_embeddings`."""
        has_context = (context_embeddings != 0).any(1)[:, None, None]
        post_logits = self._compute_member_logits(text_embeddings)
        context_logits = self._compute_member_logits(context_embeddings) * has_context
        logits: Tensor = self.combiner(post_logits, context_logits)
        return logits

    def split_by_task(self, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the sarcasm, emotion and surface emotion logits."""
        emotion_count = self.emotion_mask.size(0)
        return (
            logits[:, :1].contiguous(),
            logits.narrow(1, self.emotion_start, emotion_count) + self.emotion_mask,
            logits.narrow(1, self.surface_emotion_start, emotion_count) + self.emotion_mask,
        )

    def _compute_member_logits(self, embeddings: Tensor) -> Tensor:
        member_embeddings = embeddings.float().split(self.embedding_dims, 1)
        member_logits = []
        for index, head in enumerate(self.heads):
            member_logits.append(head(member_embeddings[index])[:, : self.combiner.input_dim])
        return torch.stack(member_logits, 1)
