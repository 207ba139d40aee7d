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
    Ok(samples.into_iter().map(median).collect())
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
}
