//! Turns a mail into its envelope and MIME text.

use lettre::Message;
use lettre::message::{Mailbox, Mailboxes, MultiPart, SinglePart, header};
use sha2::{Digest, Sha256};

use super::Mail;

/// Accepts one address, with or without a name: `a@example.com` or `Ann <a@example.com>`.
pub fn check_address(address: &str) -> Result<(), String> {
    mailbox(address).map(drop).ok_or_else(|| format!("\"{address}\" is not a valid mail address"))
}

pub fn compose(mail: &Mail) -> Result<Message, String> {
    let mut from = mailbox(&mail.from).ok_or("FROM is not a valid mail address")?;
    from.name = mail.from_name.as_deref().map(one_line).filter(|name| !name.trim().is_empty()).or(from.name);

    let mut builder =
        Message::builder().message_id(Some(message_id(mail, &from))).from(from).subject(one_line(&mail.subject));
    builder = builder.mailbox(header::To::from(list("TO", Some(&mail.to))?.ok_or("TO has no address")?));
    if let Some(cc) = list("CC", mail.cc.as_deref())? {
        builder = builder.mailbox(header::Cc::from(cc));
    }
    if let Some(reply_to) = list("REPLY_TO", mail.reply_to.as_deref())? {
        builder = builder.mailbox(header::ReplyTo::from(reply_to));
    }
    match &mail.html {
        Some(html) => builder.multipart(MultiPart::alternative_plain_html(mail.text.clone(), html.clone())),
        None => builder.singlepart(SinglePart::plain(mail.text.clone())),
    }
    .map_err(|fault| format!("the mail could not be composed: {fault}"))
}

/// Mailboxes drop a repeated Message-ID, and ids repeat between databases, so the content is part of it.
fn message_id(mail: &Mail, from: &Mailbox) -> String {
    let digest = Sha256::digest([mail.to.as_str(), &mail.subject, &mail.text].join("\0"));
    let content: String = digest[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    let domain = Some(from.email.domain()).filter(|domain| domain.is_ascii()).unwrap_or("asql.invalid");
    format!("<asql.{}.{content}@{domain}>", mail.id)
}

fn mailbox(text: &str) -> Option<Mailbox> {
    text.parse().ok().filter(|_| !text.trim().contains(char::is_control))
}

/// `None` if there is no address in it.
fn list(clause: &str, text: Option<&str>) -> Result<Option<Mailboxes>, String> {
    let text = one_line(text.unwrap_or(""));
    match text.trim() {
        "" => Ok(None),
        text => text.parse().map(Some).map_err(|_| format!("{clause} is not a valid list of mail addresses")),
    }
}

fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_exactly_one_mailbox() {
        for address in ["a@example.com", "o'neil+x@localhost", "Zoë <z@example.com>", "\"B, A\" <a@example.com>"] {
            assert_eq!(check_address(address), Ok(()));
        }
        for address in ["", "a", "a@", "a@example.com, b@example.com", "a@example.com\r\nBcc: b@example.com"] {
            assert!(check_address(address).is_err(), "{address}");
        }
    }
}
