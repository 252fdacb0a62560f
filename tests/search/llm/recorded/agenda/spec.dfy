datatype Talk = Talk(title: string, minutes: nat)
datatype Slot = Slot(talk: nat, start: int)

predicate Fits(talks: seq<Talk>, opens: int, closes: int, slot: Slot)
{
  slot.talk < |talks| && opens <= slot.start && slot.start + talks[slot.talk].minutes <= closes
}

method {:model "llm"} Rank(instructions: string, theme: string, talks: seq<Talk>) returns (order: seq<int>)

/** Make the programme for a day: the talks that best suit the theme, best first, with five minutes between them. */
method {:agent} Agenda(theme: string, talks: seq<Talk>, opens: int, closes: int) returns (slots: seq<Slot>)
  ensures forall i :: 0 <= i < |slots| ==> Fits(talks, opens, closes, slots[i])
  ensures forall i, j :: 0 <= i < j < |slots| ==> slots[i].talk != slots[j].talk
  ensures forall i, j :: 0 <= i < j < |slots| ==> slots[i].start + talks[slots[i].talk].minutes + 5 <= slots[j].start
  ensures {:error "the day is not left empty if a talk would fit"}
    slots == [] ==> forall k :: 0 <= k < |talks| ==> opens + talks[k].minutes > closes
