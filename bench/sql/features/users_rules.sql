CREATE RULES ON users (
    email EMAIL,
    site URL,
    role ONE_OF 'admin editor reader',
    code PATTERN '[a-z]{3}-\d+',
    name REQUIRED MIN_LEN 1 MAX_LEN 50,
    age MIN 0 MAX 150
);
