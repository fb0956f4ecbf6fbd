"""The views beside the chat, each of one turn: its panels, all eight strategies, why this tone, and what if."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from html import escape

from anyio import CancelScope
from pydantic import BaseModel

from emstremo.chat.policy import ruled_out
from emstremo.conversation import Turn
from emstremo.errors import EmstremoError
from emstremo.figures.explanations import REST, Terms, eq_4_terms, flow_figure, nodes_figure, what_if_figure
from emstremo.figures.graph import Transitions
from emstremo.figures.style import Figure
from emstremo.figures.transitions import graph_figure
from emstremo.figures.turns import PRE_WRITTEN, leading, policy_panel, seeker_panel, system_panel
from emstremo.labels import SAFETY, SELF_DISCLOSURE, STRATEGIES
from emstremo.ui.models import Models
from emstremo.ui.protocol import Patch, Patches
from emstremo.ui.queue import Queue
from emstremo.ui.session import Exchange, Session
from emstremo.ui.transcript import button, caveat, strategy_label, waiting_mark

NOT_THE_MODELS = '<p class="unexplained">This reply is pre-written, so it has no strategy or tone to explore.</p>'
QUOTED_CHARACTERS = 140


class Offers(BaseModel):
    """Other replies to a turn. The browser keeps them, so that they are written once."""

    key: str = ""
    exchanges: list[Exchange] = []


def quoted(post: str, label: str = "You:") -> str:
    shown = escape(post[:QUOTED_CHARACTERS]) + "…" * (len(post) > QUOTED_CHARACTERS)
    return f'<p class="heading"><b>{label}</b> <q dir="auto">{shown}</q></p>'


def panels(
    turns: Sequence[Turn],
    at: int,
    reasons: Mapping[str, str],
    transitions: Transitions,
    exchange: Exchange | None = None,
) -> dict[str, Figure]:
    strategy, subtitle = turns[at].strategy, None
    if strategy in (SAFETY, SELF_DISCLOSURE):  # neither has a graph of its own
        subtitle = PRE_WRITTEN if strategy == SAFETY else "The baseline was used; this is the next likeliest."
        strategy = next(name for name in leading(turns[at].strategy_policy, 2) if name != SELF_DISCLOSURE)
    return {
        "policy-panel": policy_panel(turns, at, reasons),
        "seeker-panel": seeker_panel(turns, at, bool(exchange and exchange.seeker_emotion)),
        "system-panel": system_panel(turns, at, bool(exchange and exchange.system_emotion)),
        "graph-panel": graph_figure(transitions.graph(strategy), subtitle),
    }


@dataclass
class Lab:
    models: Models
    queue: Queue
    session: Session
    index: int  # an answered exchange of the conversation shown
    offers: Offers

    def __post_init__(self) -> None:
        self.exchange, self.turns = self.session.exchanges[self.index], self.session.answered()
        self.turn, self.at = self.turns[self.index], list(self.turns).index(self.index)
        self.model = self.models.known(self.exchange.model)

    def panels(self) -> Patch:
        reasons = ruled_out(self.session.request(self.exchange, None), self.exchange.recent_danger)
        plots = panels(list(self.turns.values()), self.at, reasons, self.models.transitions[self.model], self.exchange)
        return {"plots": plots, "state": {"plotted": list(self.turns)}}

    async def compare(self, model: str) -> Patches:
        async for patch in self._offer("compare", self.exchange.model_copy(update={"model": model}), STRATEGIES):
            yield patch
        cards = "".join(self._card(offer, number) for number, offer in enumerate(self.offers.exchanges))
        export = f'<div class="buttons">{button("Export this comparison", "export-offers")}</div>'
        yield {"html": {"compare": f'{self._heading()}<div class="cards">{cards}</div>{export}'}}

    async def why(self) -> Patches:
        if self.turn.strategy == SAFETY:
            yield {"html": {"why": self._heading() + NOT_THE_MODELS, "terms": ""}}
            return
        if self.exchange.model != self.model:
            raise EmstremoError(f"This reply was written by {self.exchange.model[:40]!r}, which is not offered here.")
        terms = eq_4_terms(self.turn, self.models.transitions[self.model])
        yield {
            "html": {"why": self._heading(), "terms": self._table(terms)},
            "plots": {"flow-plot": flow_figure(terms, self.turn.strategy)},
        }
        request = self.session.request(self.exchange, self.turn.strategy)
        with self.queue.place():
            supporter = await self.queue.wait(self.models.get, self.model)
            with CancelScope(shield=True):  # it is brief, and keeps its place until the model is free of it
                attention = await self.queue.wait(supporter.attention_on_nodes, request, self.turn.text)
        yield {"plots": {"nodes-plot": nodes_figure(attention)}}

    async def what_if(self, seeker_emotion: str | None, system_emotion: str | None) -> Patches:
        if self.turn.strategy == SAFETY:
            yield {"html": {"what-if": self._heading() + NOT_THE_MODELS}}
            return
        changes = {"seeker_emotion": seeker_emotion, "system_emotion": system_emotion, "model": self.model}
        async for patch in self._offer("what-if", self.exchange.model_copy(update=changes), [self.turn.strategy]):
            yield patch
        (offer,) = self.offers.exchanges
        cards = f"<h3>As it was</h3><h3>With your change</h3>{self._card(self.exchange, None)}{self._card(offer, 0)}"
        yield {
            "html": {"what-if": f'{self._heading()}<div class="cards pair">{cards}</div>'},
            "plots": {"what-if-plot": what_if_figure(self.turn, offer.turn or self.turn)},
        }

    async def _offer(self, element: str, exchange: Exchange, strategies: Sequence[str]) -> Patches:
        """Fills `self.offers` with the turn written again, from its own seed, in each strategy."""
        requests = [self.session.request(exchange, strategy) for strategy in strategies]
        key = sha256(
            f"{element} {exchange.model} {exchange.parent} {requests[0].model_dump_json()}".encode()
        ).hexdigest()
        if key == self.offers.key:
            return
        yield {"html": {element: self._heading() + waiting_mark(0)}}
        verdict = await self.queue.guard(self.models.first.screen, requests[0])
        supporter = await self.queue.wait(self.models.get, exchange.model)
        async with self.queue.writing(supporter, requests, verdict) as replies:
            async for place in self.queue.places(supporter, replies[0]):
                yield {"html": {element: self._heading() + waiting_mark(place)}}
            turns = [await self.queue.wait(reply.whole) for reply in replies]
        self.offers = Offers(key=key, exchanges=[exchange.model_copy(update={"turn": turn}) for turn in turns])
        yield {"state": {"offers": self.offers.model_dump()}}

    def _heading(self) -> str:
        return quoted(self.exchange.post, f"Turn {self.at + 1}.")

    def _card(self, exchange: Exchange, offer: int | None) -> str:
        turn = exchange.turn or self.turn
        (tone,) = leading(turn.system_emotion, 1)
        facts = f"{turn.strategy_policy[turn.strategy]:.0%} likely" if turn.strategy != SAFETY else ""
        label = strategy_label(turn.strategy, facts, caveat(turn))
        in_use = (turn.text, turn.system_emotion) == (self.turn.text, self.turn.system_emotion)
        use = button("In the chat" if in_use else "Use this reply", "pick", offer or 0, enabled=not in_use)
        foot = f"<small>tone: {tone} {turn.system_emotion[tone]:.0%}</small>{'' if offer is None else use}"
        return f'<div class="card">{label}<p>{escape(turn.text)}</p><nav>{foot}</nav></div>'

    def _table(self, terms: Terms) -> str:
        def row(name: str, share: str, cells: Sequence[str]) -> str:
            return f"<tr><th>{name}</th><td>{share}</td>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"

        tones, rows = list(terms[REST]), []
        for name, products in terms.items():
            if share := self.turn.seeker_emotion.get(name):
                rows.append(
                    row(name, f"{share:.3f}", [f"× {each / share:.3f} = {each:.3f}" for each in products.values()])
                )
        rest = 1 - sum(self.turn.seeker_emotion.get(name, 0) for name in terms)
        rows.append(row(REST, f"{abs(rest):.3f}", [f"{each:.3f}" for each in terms[REST].values()]))
        rows.append(row("tone", "", [f"<b>{sum(each[tone] for each in terms.values()):.3f}</b>" for tone in tones]))
        head = '<th>your feeling</th><th title="pᵉ">share</th>' + "".join(f"<th>{tone}</th>" for tone in tones)
        caption = "Each feeling's share, times the strategy's matrix, summed: the paper's Eq 4."
        if self.exchange.system_emotion:
            caption += f" You then set the tone to {escape(self.exchange.system_emotion)} instead."
        return f"<table><caption>{caption}</caption><tr>{head}</tr>{''.join(rows)}</table>"
