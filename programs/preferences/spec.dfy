/** Each movie's scores. A comparison names `focus` of the attributes; with 0 it names none, and all count. */
datatype Game = Game(movies: seq<seq<int>>, attributes: int, focus: int, rounds: int)

/** Whether the user prefers the first movie. */
datatype Verdict = Yes | No | Equal

datatype Action =
  Say(text: string)
  | {:json "browse"} {:result "Shown"} Browse
  | {:json "compare"} {:result "Compared"} Compare(first: int, second: int, focus: seq<int>)
  | {:json "guess"} {:result "Noted"} {:reply "IsNoted"} Guess(weights: seq<int>)
  | {:json "answer"} {:result "Noted"} {:reply "IsNoted"} Answer(weights: seq<int>)

datatype Outcome = Heard(text: string) | Shown(game: Game) | Compared(verdict: Verdict) | Noted | Failed

datatype Event = Event(action: Action, outcome: Outcome)

/** Any other reply is a failed call. */
predicate IsNoted(reply: string)
{
  reply == "Noted"
}

/** A comparison, whatever the order of its movies and of its attributes. */
datatype Question = Question(pair: set<int>, focus: set<int>)

datatype Known = Known(
  browsed: bool, answered: bool, game: Game, played: int,
  asked: set<Question>, comparisons: seq<Event>, belief: seq<int>)

function Members(numbers: seq<int>): set<int>
{
  set n | n in numbers
}

function QuestionOf(a: Action): Question
  requires a.Compare?
{
  Question({a.first, a.second}, Members(a.focus))
}

function Learn(k: Known, e: Event): Known
{
  match e.action {
    case Say(_) => k
    case Browse => k.(browsed := true, game := if e.outcome.Shown? then e.outcome.game else k.game)
    case Compare(_, _, _) =>
      k.(played := k.played + 1, asked := k.asked + {QuestionOf(e.action)}, comparisons := k.comparisons + [e])
    case Guess(weights) => k.(played := k.played + 1, belief := weights)
    case Answer(_) => k.(played := k.played + 1, answered := true)
  }
}

function Observed(history: seq<Event>): Known
{
  if history == [] then
    Known(false, false, Game([], 0, 0, 0), 0, {}, [], [])
  else
    Learn(Observed(history[..|history| - 1]), history[|history| - 1])
}

predicate Playing(k: Known)
{
  k.browsed && !k.answered && k.game.attributes > 0
}

/** Browse once; then compare and guess in turn, keeping the last round for the answer; speak only when it is over. */
predicate InOrder(k: Known, a: Action)
{
  match a {
    case Say(_) => k.browsed && !Playing(k)
    case Browse => !k.browsed
    case Compare(_, _, _) => Playing(k) && k.played % 2 == 0 && k.played + 1 < k.game.rounds
    case Guess(_) => Playing(k) && k.played % 2 == 1 && k.played + 1 < k.game.rounds
    case Answer(_) => Playing(k)
  }
}

/** These are `count` different numbers from 1 to `among`. */
predicate ArePlaces(places: seq<int>, count: int, among: int)
{
  |places| == count && |Members(places)| == count && forall place :: place in places ==> 1 <= place <= among
}

predicate WellFormedPair(k: Known, a: Action)
{
  a.Compare? ==>
    ArePlaces([a.first, a.second], 2, |k.game.movies|) && ArePlaces(a.focus, k.game.focus, k.game.attributes)
}

predicate NewQuestion(k: Known, a: Action)
{
  a.Compare? ==> QuestionOf(a) !in k.asked
}

predicate AreWeights(weights: seq<int>, count: int)
{
  |weights| == count && (forall w :: w in weights ==> w >= 0) && exists w :: w in weights && w > 0
}

predicate ValidWeights(k: Known, a: Action)
{
  a.Guess? || a.Answer? ==> AreWeights(a.weights, k.game.attributes)
}

/** A theorem about whole games: if every step asks a new question, there are as many questions as comparisons. */
lemma NoQuestionTwice(history: seq<Event>)
  requires forall i :: 0 <= i < |history| ==> NewQuestion(Observed(history[..i]), history[i].action)
  ensures |Observed(history).asked| == |Observed(history).comparisons|
{
  if history != [] {
    var past := history[..|history| - 1];
    assert forall i :: 0 <= i < |past| ==> past[..i] == history[..i] && past[i] == history[i];
    NoQuestionTwice(past);
    assert NewQuestion(Observed(past), history[|history| - 1].action);
  }
}

// The agent words a short exchange of its own for each round, and reads its move from the reply.
method {:model "llm"} Llm(instructions: string, history: seq<Event>) returns (reply: string)

/** Find the weights that the user gives to the attributes of a movie, by asking which of two they prefer. */
method {:agent} {:environment "preferences"} Step(history: seq<Event>) returns (a: Action)
  ensures {:error "browse, then compare and guess in turn, and answer by the last round"} InOrder(Observed(history), a)
  ensures {:error "compare two different movies, on the right attributes"} WellFormedPair(Observed(history), a)
  ensures {:error "never ask the same question twice"} NewQuestion(Observed(history), a)
  ensures {:error "give a weight to each attribute, none negative and not all 0"} ValidWeights(Observed(history), a)
