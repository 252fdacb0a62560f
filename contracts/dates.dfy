// Calendar dates, read from text in the ISO 8601 form YYYY-MM-DD. Nothing here is trusted.
//
// On strings, `<` and `<=` test for a prefix, so they cannot compare dates. Use the predicates below. Each is false
// unless both texts are dates, so state what must hold: `DateOnOrAfter(end, Today)`, and not `!DateBefore(end, Today)`,
// which any text that is no date would meet.

/** Whether the text is a day of the Gregorian calendar from 0001-01-01 to 9999-12-31, and nothing more. */
predicate IsDate(text: string)
{
  && |text| == 10 && text[4] == '-' && text[7] == '-'
  && 1 <= DateYear(text)
  && 1 <= DateMonth(text) <= 12
  && 1 <= DateDay(text) <= DaysInMonth(DateYear(text), DateMonth(text))
}

/** The date with which a timestamp such as "2025-02-25T09:30:00Z" starts. Any other text is left as it is. */
function DatePart(text: string): string
{
  if |text| > 10 && (text[10] == 'T' || text[10] == ' ') then text[..10] else text
}

predicate DateBefore(a: string, b: string)
{
  IsDate(a) && IsDate(b) && DayNumber(a) < DayNumber(b)
}

predicate DateOnOrBefore(a: string, b: string)
{
  IsDate(a) && IsDate(b) && DayNumber(a) <= DayNumber(b)
}

predicate DateAfter(a: string, b: string)
{
  DateBefore(b, a)
}

predicate DateOnOrAfter(a: string, b: string)
{
  DateOnOrBefore(b, a)
}

/** Whether `later` is `start`, or one of the `days` days that follow it. */
predicate WithinDays(start: string, later: string, days: int)
{
  DateOnOrBefore(start, later) && DayNumber(later) - DayNumber(start) <= days
}

/** The date's place in the calendar, where 0001-01-01 is day 1. A difference of two is a number of days. */
function DayNumber(text: string): int
{
  DaysBeforeYear(DateYear(text)) + DaysBeforeMonth(DateYear(text), DateMonth(text)) + DateDay(text)
}

// The parts of a date. Each is negative where the text does not have digits in its place.

function DateYear(text: string): int
{
  DigitsBetween(text, 0, 4)
}

function DateMonth(text: string): int
{
  DigitsBetween(text, 5, 7)
}

function DateDay(text: string): int
{
  DigitsBetween(text, 8, 10)
}

/** The number that those digits write, or -1. It is recursive so that the planner does not unfold every digit. */
function DigitsBetween(text: string, start: nat, end: nat): int
  decreases end
{
  if end <= start then 0
  else if end > |text| then -1
  else
    var before, digit := DigitsBetween(text, start, end - 1), text[end - 1] as int - 48;
    if before >= 0 && 0 <= digit <= 9 then 10 * before + digit else -1
}

// The calendar.

predicate IsLeapYear(year: int)
{
  year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)
}

function DaysInMonth(year: int, month: int): int
{
  if month == 2 then (if IsLeapYear(year) then 29 else 28)
  else if month == 4 || month == 6 || month == 9 || month == 11 then 30
  else 31
}

function DaysBeforeMonth(year: int, month: int): int
  decreases month
{
  if month <= 1 then 0 else DaysBeforeMonth(year, month - 1) + DaysInMonth(year, month - 1)
}

function DaysBeforeYear(year: int): int
{
  365 * (year - 1) + (year - 1) / 4 - (year - 1) / 100 + (year - 1) / 400
}

// The order of dates.

/** Of two dates, the first is either before the second, or on or after it. */
lemma DatesCompare(a: string, b: string)
  requires IsDate(a) && IsDate(b)
  ensures DateBefore(a, b) <==> !DateOnOrAfter(a, b)
{
}

lemma DateOrderChains(a: string, b: string, c: string)
  requires DateOnOrBefore(a, b) && DateOnOrBefore(b, c)
  ensures DateOnOrBefore(a, c)
  ensures DateBefore(a, b) || DateBefore(b, c) ==> DateBefore(a, c)
{
}
