package metrics

// tenantsPart is how many namespaces it takes to use up the budget.
const tenantsPart = 10

// charge is a number of series, and the namespace that has caused them. A cluster control's own have none.
type charge struct {
	tenant string
	series int
}

// budget bounds the series in all, and those of each namespace.
type budget struct {
	most, taken int
	byTenant    map[string]int
}

func (b *budget) take(c charge) bool {
	isPastItsPart := c.tenant != "" && b.byTenant[c.tenant]+c.series > b.most/tenantsPart
	if isPastItsPart || b.taken+c.series > b.most {
		return false
	}
	b.taken += c.series
	b.byTenant[c.tenant] += c.series
	return true
}

func (b *budget) refund(c charge) {
	b.taken -= c.series
	if b.byTenant[c.tenant] -= c.series; b.byTenant[c.tenant] == 0 {
		delete(b.byTenant, c.tenant)
	}
}
