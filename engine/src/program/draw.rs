//! A program as text.

use std::fmt::Write;

use super::Step;

pub(super) fn draw(steps: &[Step], notes: &[String]) -> String {
    let drawn = |mut index: usize| {
        while steps[index].label.is_empty() {
            index = steps[index].inputs[0].0;
        }
        index
    };
    let mut uses = vec![0; steps.len()];
    let inputs = steps.iter().filter(|step| !step.label.is_empty()).flat_map(|step| &step.inputs);
    inputs.for_each(|&(input, _)| uses[drawn(input)] += 1);
    let (mut text, mut shared) = (String::new(), Vec::new());
    let mut pending = vec![(drawn(steps.len() - 1), String::new(), "", "")];
    while let Some((index, indent, branch, below)) = pending.pop() {
        let Step { label, inputs, .. } = &steps[index];
        if let Some(number) = shared.iter().position(|&other| other == index) {
            let _ = writeln!(text, "{indent}{branch}[{}]", number + 1);
            continue;
        }
        let note = notes.get(index).map_or("", String::as_str);
        if uses[index] > 1 {
            shared.push(index);
            let _ = writeln!(text, "{indent}{branch}[{}] {label}{note}", shared.len());
        } else {
            let _ = writeln!(text, "{indent}{branch}{label}{note}");
        }
        for (side, &(input, _)) in inputs.iter().enumerate().rev() {
            let (branch, next) = match (side, inputs.len()) {
                (_, 1) => ("", ""),
                (side, all) if side + 1 < all => ("├ ", "│ "),
                _ => ("└ ", "  "),
            };
            pending.push((drawn(input), format!("{indent}{below}"), branch, next));
        }
    }
    text
}
