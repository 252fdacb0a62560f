datatype Question = Question(text: string, options: seq<string>, correct: nat)
method {:model "llm"} Llm(instructions: string, topic: string) returns (q: Question)
/** Write a multiple-choice question. */
method {:agent} Quiz(topic: string) returns (q: Question)
  ensures 2 <= |q.options| <= 5 && q.correct < |q.options|
  ensures forall i, j :: 0 <= i < j < |q.options| ==> q.options[i] != q.options[j]
  ensures forall o :: o in q.options ==> 0 < |o| <= 60
