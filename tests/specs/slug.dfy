predicate Allowed(c: char) { 'a' <= c <= 'z' || '0' <= c <= '9' || c == '-' }
ghost predicate IsSlug(s: string) { 3 <= |s| <= 30 && (forall c :: c in s ==> Allowed(c)) && s[0] != '-' }
method {:model "llm"} Llm(prompt: string) returns (slug: string)
/** Make a URL slug for the title. */
method {:agent} Slug(title: string) returns (slug: string)
  ensures IsSlug(slug)
