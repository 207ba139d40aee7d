//! Where a Google sign-in is kept. The `asql` program includes this file too.

use sha2::{Digest, Sha256};

/// PostgreSQL cuts a longer name short.
const MAX_NAME_LEN: usize = 63;

/// The name of the secret that holds an account's sign-in. Like Google, it ignores the account's case.
pub fn google_secret_name(account: &str) -> String {
    let name = format!("google:{}", account.to_lowercase());
    if name.len() <= MAX_NAME_LEN {
        return name;
    }
    let digest: String = Sha256::digest(&name)[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{}~{digest}", &name[..name.floor_char_boundary(MAX_NAME_LEN - 1 - digest.len())])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_short_and_distinct() {
        assert_eq!(google_secret_name("Alerts@Example.com"), "google:alerts@example.com");
        let [a, b] = ["a", "b"].map(|domain| google_secret_name(&format!("{}@{domain}.com", "é".repeat(40))));
        assert!(a != b && a.len() <= MAX_NAME_LEN);
    }
}
