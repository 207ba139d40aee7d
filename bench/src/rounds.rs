//! Interleaves the contenders, so that a machine whose speed drifts treats them alike.

use crate::Result;

/// Samples every entrant once a round, and returns their medians. Round 0 only warms up.
pub fn medians<T>(
    workload: &str,
    rounds: usize,
    entrants: &mut [T],
    mut sample: impl FnMut(&mut T, usize) -> Result<f64>,
) -> Result<Vec<f64>> {
    let mut samples = vec![Vec::new(); entrants.len()];
    eprint!("{workload}: ");
    for round in 0..=rounds {
        for turn in 0..entrants.len() {
            // A different one goes first each time.
            let index = (round + turn) % entrants.len();
            let taken = sample(&mut entrants[index], round)?;
            if round > 0 {
                samples[index].push(taken);
            }
        }
        eprint!(".");
    }
    eprintln!();
    Ok(without_drift(samples).into_iter().map(median).collect())
}

/// Divides all samples of a round by how slow its middle entrant was. Otherwise one entrant's median could come from a
/// slow spell of the machine, and another's from a fast one.
fn without_drift(mut samples: Vec<Vec<f64>>) -> Vec<Vec<f64>> {
    let usual: Vec<f64> = samples.iter().cloned().map(median).collect();
    for round in 0..samples[0].len() {
        let slowness = median(samples.iter().zip(&usual).map(|(own, usual)| own[round] / usual).collect());
        samples.iter_mut().for_each(|own| own[round] /= slowness);
    }
    samples
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    (samples[(samples.len() - 1) / 2] + samples[samples.len() / 2]) / 2.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leaves_out_the_warm_up_and_keeps_entrants_apart() {
        let times = [1000.0, 4.0, 1.0, 90.0, 2.0];
        let found = medians("test", 4, &mut [1.0, 10.0], |scale, round| Ok(*scale * times[round]));
        assert_eq!(found.unwrap(), [3.0, 30.0]);
    }

    #[test]
    fn one_entrants_hiccup_is_no_drift() {
        let found =
            medians("test", 3, &mut [9, 1, 2], |&mut hiccup, round| Ok(if round == hiccup { 2.0 } else { 1.0 }));
        assert_eq!(found.unwrap(), [1.0; 3]);
    }

    #[test]
    fn a_slow_spell_that_ends_within_a_round_favours_no_one() {
        let mut turns = 0;
        let found = medians("test", 5, &mut [10.0, 12.0], |time, _| {
            turns += 1;
            Ok(*time * if turns <= 7 { 2.0 } else { 1.0 })
        });
        let [first, second] = found.unwrap()[..] else { panic!("there are two entrants") };
        assert!((second / first - 1.2).abs() < 1e-9, "{first} and {second}");
    }
}
