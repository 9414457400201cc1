//! Whether removing one path could change what another selects. A doubt counts as yes.

use super::step::Step;

/// `a` is removed and `b` is read. If `a` leads inside a value that `b` selects, that counts only
/// with `parts`.
pub fn overlap(a: &[Step], b: &[Step], parts: bool) -> bool {
    let Some((x, a_rest)) = a.split_first() else { return true };
    let Some((y, b_rest)) = b.split_first() else { return parts };
    let tests = |step: &Step, other| step.tested().any(|field| overlap(field, other, true));
    match (x, y) {
        // Whatever is removed below a descent may hold what it looks for.
        (_, Step::Descend) => true,
        (Step::Descend, _) => {
            parts || overlap(a_rest, b, parts) || overlap(a, b_rest, parts) || tests(y, a)
        }
        _ if !may_meet(x, y) => false,
        _ => overlap(a_rest, b_rest, parts) || parts && tests(x, b_rest) || tests(y, a_rest),
    }
}

/// Whether two steps could take the same child. Any two steps into a list count, since removing
/// one item moves the others.
fn may_meet(x: &Step, y: &Step) -> bool {
    x.members().iter().any(|x| {
        y.members().iter().any(|y| match (x, y) {
            (Step::Key(key), other) | (other, Step::Key(key)) => other.takes_key(key),
            _ => true,
        })
    })
}
