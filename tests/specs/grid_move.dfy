datatype Move = Up | Down | Left | Right | Stay
function Next(p: (int, int), m: Move): (int, int) {
  match m
  case Up => (p.0, p.1 + 1) case Down => (p.0, p.1 - 1) case Left => (p.0 - 1, p.1) case Right => (p.0 + 1, p.1) case Stay => p
}
predicate Safe(p: (int, int), walls: set<(int, int)>, size: nat) { 0 <= p.0 < size && 0 <= p.1 < size && p !in walls }
method {:model "llm"} Llm(instructions: string, at: (int, int), goal: (int, int)) returns (word: string)
/** Move the robot towards its goal. */
method {:agent} Steer(at: (int, int), goal: (int, int), walls: set<(int, int)>, size: nat) returns (m: Move)
  requires Safe(at, walls, size)
  ensures Safe(Next(at, m), walls, size)
