datatype Cell = Empty | X | O
datatype Move = Move(row: int, col: int)
method {:model "llm"} Llm(board: seq<seq<Cell>>) returns (m: Move)
method {:agent} Play(board: seq<seq<Cell>>) returns (m: Move)
  requires |board| == 3 && forall r :: 0 <= r < 3 ==> |board[r]| == 3
  requires exists r, c :: 0 <= r < 3 && 0 <= c < 3 && board[r][c] == Empty
  ensures 0 <= m.row < 3 && 0 <= m.col < 3 && board[m.row][m.col] == Empty
