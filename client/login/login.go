// Package login reads the files with which a client and a server outside the fleet, such as an MQTT
// broker, trust each other. Secrets are read for each use, so they can be rotated.
package login

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A Login names a user and some files. The zero one is anonymous, and trusts the system's roots.
type Login struct {
	Username string

	passwordFile, caFile, certFile, keyFile string
	// password stands in for a file.
	password string
	// folder is set if the files came from one, and not from flags.
	folder string
}

// Flags are the names of those that AddFlags adds.
var Flags = []string{"username", "password-file", "tls-ca", "tls-cert", "tls-key"}

// AddFlags takes a set's StringVar, and what help should call the server.
func (l *Login) AddFlags(add func(to *string, name, value, usage string), server string) {
	add(&l.Username, "username", "", "the `name` with which to log in to the "+server)
	add(&l.passwordFile, "password-file", "", "a `file` that holds the password for --username")
	add(&l.caFile, "tls-ca", "", "a `file` of roots for the "+server+"'s certificate (default: the system's)")
	add(&l.certFile, "tls-cert", "", "a `file` with a certificate to show to the "+server)
	add(&l.keyFile, "tls-key", "", "a `file` with the private key of --tls-cert")
}

// FromEnvironment takes what no flag has given from PREFIX_USERNAME and PREFIX_PASSWORD.
func (l *Login) FromEnvironment(prefix string) error {
	l.Username, l.password = cmp.Or(l.Username, os.Getenv(prefix+"_USERNAME")), os.Getenv(prefix+"_PASSWORD")
	if l.password != "" && l.Username == "" {
		return fmt.Errorf("%s_PASSWORD needs %[1]s_USERNAME or --username", prefix)
	}
	return nil
}

// SetPassword gives the password itself, for a login that has no file for it.
func (l *Login) SetPassword(password string) { l.password = password }

// Save makes a folder from which InFolder returns the same login. It links to the files, and copies none.
func (l *Login) Save(folder string) error {
	errs := []error{os.MkdirAll(folder, 0o700)}
	for name, file := range map[string]string{"password": l.passwordFile, "ca.crt": l.caFile, "tls.crt": l.certFile, "tls.key": l.keyFile} {
		if file != "" {
			target, err := filepath.Abs(file)
			errs = append(errs, err, os.Symlink(target, filepath.Join(folder, name)))
		}
	}
	if l.Username != "" {
		errs = append(errs, os.WriteFile(filepath.Join(folder, "username"), []byte(l.Username), 0o600))
	}
	if l.password != "" && l.passwordFile == "" {
		errs = append(errs, os.WriteFile(filepath.Join(folder, "password"), []byte(l.password), 0o600))
	}
	return errors.Join(errs...)
}

// InFolder returns the login made of whichever a folder has of username, password, ca.crt, tls.crt and tls.key.
func InFolder(folder string) (l Login, err error) {
	present := func(name string) string {
		path := filepath.Join(folder, name)
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			return ""
		}
		return path // one that cannot be read must be an error, and not a reason to go without
	}
	l = Login{folder: folder, passwordFile: present("password"), caFile: present("ca.crt"), certFile: present("tls.crt"), keyFile: present("tls.key")}
	l.Username, err = ReadSecret("username", present("username"))
	return l, err
}

// name returns what the user knows a part of the login as.
func (l *Login) name(flag, file string) string {
	if l.folder != "" {
		return filepath.Join(l.folder, file)
	}
	return "--" + flag
}

// Prepare reads every file once, so that a wrong one is an error now and not an outage later. It returns the settings for TLS.
func (l *Login) Prepare(secure bool) (*tls.Config, error) {
	ca, cert := l.name("tls-ca", "ca.crt"), l.name("tls-cert", "tls.crt")
	switch {
	case l.passwordFile != "" && l.Username == "":
		return nil, fmt.Errorf("%s needs %s", l.name("password-file", "password"), l.name("username", "username"))
	case (l.certFile == "") != (l.keyFile == ""):
		return nil, fmt.Errorf("%s and %s go together", cert, l.name("tls-key", "tls.key"))
	case !secure && l.caFile+l.certFile != "":
		return nil, fmt.Errorf("%s and %s need a URL that starts with https:// or mqtts://", ca, cert)
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if l.caFile != "" {
		roots, err := os.ReadFile(l.caFile)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", ca, err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(roots) {
			return nil, fmt.Errorf("%s: %s holds no certificate in PEM", ca, l.caFile)
		}
	}
	if l.certFile != "" {
		if _, err := l.certificate(nil); err != nil {
			return nil, err
		}
		config.GetClientCertificate = l.certificate
	}
	_, err := l.Password()
	return config, err
}

func (l *Login) certificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	certificate, err := tls.LoadX509KeyPair(l.certFile, l.keyFile)
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", l.name("tls-cert", "tls.crt"), l.name("tls-key", "tls.key"), err)
	}
	return &certificate, nil
}

// Password returns the password, or nothing if there is none.
func (l *Login) Password() (string, error) {
	if l.passwordFile == "" {
		return l.password, nil
	}
	return ReadSecret(l.name("password-file", "password"), l.passwordFile)
}

// Files returns the paths that the login reads. Some may be empty.
func (l *Login) Files() []string { return []string{l.passwordFile, l.caFile, l.certFile, l.keyFile} }

// ReadSecret returns a file's one line, or nothing if no file is named. Its errors begin with what.
func ReadSecret(what, path string) (string, error) {
	if path == "" {
		return "", nil
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("%s: %w", what, err)
	}
	secret := strings.TrimRight(string(content), "\r\n")
	if secret == "" || strings.ContainsAny(secret, "\r\n") {
		return "", fmt.Errorf("%s: %s must hold one line", what, path)
	}
	return secret, nil
}
