package mqtt

import "tidelock.dev/tidelock/client/login"

// With returns the configuration with a login, whose files it reads now.
func (c Config) With(l login.Login) (_ Config, err error) {
	if c.TLS, err = l.Prepare(c.Broker.TLS()); err != nil {
		return c, err
	}
	c.Username = l.Username
	c.Password, err = l.Password()
	return c, err
}
