package metrics

// tenantsPart is how many namespaces it takes to use up the budget.
const tenantsPart = 10

// charge is a number of series, and the namespace that has caused them. A cluster control's own have none.
type charge struct {
	tenant string
	series int
	// isNamespaced is true of a control in a namespace, and of its queues.
	isNamespaced bool
}

// budget bounds the series in all, and those of each namespace. It keeps a quarter for the cluster controls.
type budget struct {
	most, taken, namespaced int
	byTenant                map[string]int
}

func (b *budget) take(c charge) bool {
	isPastItsPart := c.tenant != "" && b.byTenant[c.tenant]+c.series > b.most/tenantsPart
	takesWhatIsKept := c.isNamespaced && b.namespaced+c.series > b.most-b.most/4
	if isPastItsPart || takesWhatIsKept || b.taken+c.series > b.most {
		return false
	}
	b.add(c, c.series)
	return true
}

func (b *budget) refund(c charge) { b.add(c, -c.series) }

func (b *budget) add(c charge, series int) {
	b.taken += series
	if c.isNamespaced {
		b.namespaced += series
	}
	if b.byTenant[c.tenant] += series; b.byTenant[c.tenant] == 0 {
		delete(b.byTenant, c.tenant)
	}
}
