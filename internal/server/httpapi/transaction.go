package httpapi

import (
	"path"
	"time"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/load"
	"github.com/freshetdb/freshet/internal/session"
)

const (
	preparedTimeout = 24 * time.Hour
	maxParts        = 10_000
)

// A transaction's parts are checked as they come and kept as text. Its commit loads them.

func (a *API) begin(c *loadCall) error {
	if c.Label == "" {
		return fault.New(fault.Invalid, "a transaction needs a label")
	}
	t, err := a.claim(c, catalog.Name{Database: c.r.Header.Get("db"), Name: c.r.Header.Get("table")})
	if err == nil {
		a.service.Loads.Return(t)
	}
	return err
}

// onTransaction lends a call the open transaction of its label, which the call must return or end.
func (a *API) onTransaction(handle func(*loadCall, *load.Transaction) error) func(*loadCall) error {
	return func(c *loadCall) error {
		label, err := c.LabelOf(c.r.Header.Get("db"), c.Label)
		if err != nil {
			return err
		}
		t, err := a.service.Loads.Borrow(label, func(t *load.Transaction) bool { return c.Oversees(t.Owner) })
		if err != nil {
			c.Status = "TXN_IN_PROCESSING"
			return err
		}
		if t != nil {
			c.TxnID = t.ID
			return handle(c, t)
		}
		state, err := a.service.Loads.State(label)
		switch verb := path.Base(c.r.URL.Path); {
		case err != nil, state == load.Visible && (verb == "commit" || verb == "prepare"), state == load.Aborted && verb == "rollback":
			return err
		case state == load.Visible:
			return fault.New(fault.Invalid, "the transaction has committed already")
		}
		c.Status = "TXN_NOT_EXISTS"
		return fault.New(fault.Invalid, "TXN_NOT_EXISTS: no open transaction has the label %s", label.Name)
	}
}

// settle leaves a transaction open or, after a failure before it was prepared, aborts it.
func (a *API) settle(t *load.Transaction, failure error) error {
	if failure != nil && !t.Prepared() {
		a.service.Loads.End(t, true)
	} else {
		a.service.Loads.Return(t)
	}
	return failure
}

func (a *API) addPart(c *loadCall, t *load.Transaction) error {
	switch table := c.r.Header.Get("table"); {
	case t.Prepared():
		return a.settle(t, fault.New(fault.Invalid, "the transaction is prepared, and takes no more data"))
	case table != "" && table != t.Table.Name:
		return a.settle(t, fault.New(fault.Invalid, "the transaction is for the table %s alone", t.Table.Name))
	case len(t.Parts) == maxParts:
		return a.settle(t, fault.New(fault.Limit, "a transaction may have at most %d parts", maxParts))
	}
	err := a.receive(c, t)
	if err == nil {
		err = c.run(t, &session.Input{Spools: t.Parts[len(t.Parts)-1:], DryRun: true})
	}
	return a.settle(t, err)
}

func (a *API) prepare(c *loadCall, t *load.Transaction) error {
	timeout, err := c.duration("prepared_timeout", preparedTimeout)
	if err == nil {
		err = a.service.Loads.Prepare(c.r.Context(), t, time.Now().Add(timeout))
	}
	return a.settle(t, err)
}

func (a *API) commit(c *loadCall, t *load.Transaction) error {
	err := a.service.Loads.Verify(c.r.Context(), t)
	if err == nil {
		err = c.run(t, &session.Input{Spools: t.Parts, Marks: t.Marks()})
	}
	if err != nil {
		return a.settle(t, err)
	}
	a.service.Loads.End(t, false)
	return nil
}

func (a *API) rollback(_ *loadCall, t *load.Transaction) error { return a.service.Loads.Abort(t) }
