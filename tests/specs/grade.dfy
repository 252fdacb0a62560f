datatype Letter = A | B | C | F
function LetterOf(score: int): Letter { if score >= 90 then A else if score >= 75 then B else if score >= 50 then C else F }
datatype Report = Report(letter: Letter, score: int, comment: string)
method {:model "llm"} Llm(rubric: string, essay: string) returns (report: Report)
/** Mark the essay. */
method {:agent} Mark(essay: string, late: bool) returns (report: Report)
  ensures 0 <= report.score <= 100 && (late ==> report.score <= 80)
  ensures report.letter == LetterOf(report.score)
  ensures report.comment != ""
