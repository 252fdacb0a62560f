// Listing the members of a set. Compiled code may not use `:|`, so these find members by comparing numbers.

/** The least member. */
method LeastOf(s: set<int>) returns (least: int)
  requires s != {}
  ensures least in s
  ensures forall x :: x in s ==> least <= x
{
  ghost var member :| member in s;
  var hi := 1;
  while !(exists x :: x in s && x < hi)
    invariant hi >= 1
    decreases member - hi
  {
    hi := 2 * hi;
  }
  ghost var floor := FloorOf(s);
  least := -1;
  while exists x :: x in s && x < least
    invariant least <= -1
    decreases least - floor
  {
    least := 2 * least;
  }
  while least + 1 < hi
    invariant forall x :: x in s ==> least <= x
    invariant exists x :: x in s && x < hi
    decreases hi - least
  {
    var middle := (least + hi) / 2;
    if exists x :: x in s && x < middle {
      hi := middle;
    } else {
      least := middle;
    }
  }
}

lemma FloorOf(s: set<int>) returns (floor: int)
  ensures forall x :: x in s ==> floor <= x
  decreases |s|
{
  floor := 0;
  if s != {} {
    var member :| member in s;
    floor := FloorOf(s - {member});
    assert s == (s - {member}) + {member};
    if member < floor {
      floor := member;
    }
  }
}

/** The members, from the least up. */
method ListIntegers(s: set<int>) returns (list: seq<int>)
  ensures |list| == |s|
  ensures forall i :: 0 <= i < |list| ==> list[i] in s
  ensures forall x :: x in s ==> x in list
{
  list := [];
  var rest := s;
  while rest != {}
    invariant rest <= s && |list| + |rest| == |s|
    invariant forall i :: 0 <= i < |list| ==> list[i] in s
    invariant forall x :: x in s ==> x in list || x in rest
    decreases |rest|
  {
    var next := LeastOf(rest);
    list, rest := list + [next], rest - {next};
  }
}

/** No character is from U+D800 up. Dafny 2.3 lets no code make one of those from its number. */
predicate IsListable(text: string)
{
  forall i :: 0 <= i < |text| ==> text[i] as int < 55296
}

/** The member that comes first in the order of character codes. */
method FirstString(s: set<string>) returns (first: string)
  requires s != {}
  requires forall text :: text in s ==> IsListable(text)
  ensures first in s
{
  first := "";
  ghost var member :| member in s;
  var rest := s;
  ghost var longest := LongestOf(s);
  while first !in s
    invariant member in rest && rest <= s && |first| <= longest
    invariant forall text :: text in rest ==> first <= text
    decreases longest - |first|
  {
    var at := |first|;
    assert forall text :: text in rest ==> at < |text| by {
      forall text | text in rest ensures at < |text| {
        assert first <= text && first != text;
      }
    }
    var codes := set text | text in rest :: text[at] as int;
    assert member[at] as int in codes;
    var code := LeastOf(codes);
    member :| member in rest && member[at] as int == code;
    assert IsListable(member);
    var next := code as char;
    rest := set text | text in rest && text[at] == next;
    first := first + [next];
  }
}

lemma LongestOf(s: set<string>) returns (longest: int)
  ensures longest >= 0
  ensures forall text :: text in s ==> |text| <= longest
  decreases |s|
{
  longest := 0;
  if s != {} {
    var member :| member in s;
    longest := LongestOf(s - {member});
    assert s == (s - {member}) + {member};
    if |member| > longest {
      longest := |member|;
    }
  }
}

/** The listable members, in the order of their character codes. */
method ListStrings(s: set<string>) returns (list: seq<string>)
  ensures forall i :: 0 <= i < |list| ==> list[i] in s
  ensures forall x :: x in s && IsListable(x) ==> x in list
{
  list := [];
  var rest := set x | x in s && IsListable(x);
  while rest != {}
    invariant forall x :: x in rest ==> x in s && IsListable(x)
    invariant forall i :: 0 <= i < |list| ==> list[i] in s
    invariant forall x :: x in s && IsListable(x) ==> x in list || x in rest
    decreases |rest|
  {
    var next := FirstString(rest);
    list, rest := list + [next], rest - {next};
  }
}
