"""The scriptable transformer layers of SigLIP and CLIP. Tokens are rows: [batch_size × length, hidden_dim]."""

from torch import Tensor, nn
from torch.nn import functional


class Attention(nn.Module):
    """Multi-head attention without a padding mask."""

    def __init__(self, hidden_dim: int, head_count: int, is_causal: bool = False) -> None:
        super().__init__()
        self.head_count = head_count
        self.is_causal = is_causal
        self.query = nn.Linear(hidden_dim, hidden_dim)
        self.key = nn.Linear(hidden_dim, hidden_dim)
        self.value = nn.Linear(hidden_dim, hidden_dim)
        self.merge = nn.Linear(hidden_dim, hidden_dim)

    def forward(self, queries: Tensor, tokens: Tensor, batch_size: int) -> Tensor:
        """`queries` attend to `tokens`."""
        shape = [batch_size, -1, self.head_count, tokens.size(1) // self.head_count]
        attended = functional.scaled_dot_product_attention(
            self.query(queries).view(shape).transpose(1, 2),
            self.key(tokens).view(shape).transpose(1, 2),
            self.value(tokens).view(shape).transpose(1, 2),
            is_causal=self.is_causal,
        )
        output: Tensor = self.merge(attended.transpose(1, 2).reshape_as(queries))
        return output


class FeedForward(nn.Module):
    """A pre-norm feed-forward block, with its residual connection."""

    def __init__(self, hidden_dim: int, intermediate_dim: int, norm_epsilon: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(hidden_dim, norm_epsilon)
        self.expand = nn.Linear(hidden_dim, intermediate_dim)
        self.contract = nn.Linear(intermediate_dim, hidden_dim)

    def forward(self, hidden: Tensor) -> Tensor:
        # SigLIP was trained with the tanh approximation. Exact GELU differs by under 0.001, and is faster on a CPU.
        output: Tensor = hidden + self.contract(functional.gelu(self.expand(self.norm(hidden))))
        return output


class PreNormLayer(nn.Module):
    """A pre-norm transformer layer. With `last_token_only`, it returns one row per sequence."""

    def __init__(
        self,
        hidden_dim: int,
        intermediate_dim: int,
        head_count: int,
        norm_epsilon: float,
        last_token_only: bool = False,
        is_causal: bool = False,
    ) -> None:
        super().__init__()
        self.last_token_only = last_token_only
        self.attention_norm = nn.LayerNorm(hidden_dim, norm_epsilon)
        self.attention = Attention(hidden_dim, head_count, is_causal)
        self.feed_forward = FeedForward(hidden_dim, intermediate_dim, norm_epsilon)

    def forward(self, hidden: Tensor, batch_size: int) -> Tensor:
        tokens = self.attention_norm(hidden)
        queries = tokens
        if self.last_token_only:
            hidden = hidden.view(batch_size, -1, hidden.size(1))[:, -1]
            queries = self.attention_norm(hidden)
        output: Tensor = self.feed_forward(hidden + self.attention(queries, tokens, batch_size))
        return output
