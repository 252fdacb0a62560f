method {:model "llm"} Llm(prompt: string) returns (boxes: int)
method {:agent} Boxes(items: nat, each: nat) returns (boxes: int)
  requires each > 0
  ensures boxes * each >= items
  ensures boxes <= items
