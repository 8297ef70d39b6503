//! The choices to be made, each with its options in order of preference. It grows as it is read,
//! so that only the part of a catalog within reach costs anything.

use evenkeel_olm_catalog::{Api, Channel, Entry, Operator, Package, Requirement};
use foldhash::{HashMap, HashSet};

use crate::search::Pick;
use crate::{Choice, Conflict, Problem, Reason, Want};

pub type NodeId = usize;
pub type NeedId = usize;

pub struct Node<'p> {
    pub operator: &'p Operator,
    /// `None` for one that is installed.
    pub source: Option<usize>,
    /// Positions in `seats`.
    pub seats: Vec<usize>,
    needs: Option<Vec<NeedId>>,
}

/// What only one operator may have.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Seat<'p> {
    Package(&'p str),
    Api(&'p Api),
    /// An upgrade takes the place of what is installed, even across packages.
    Subscription(usize),
}

#[derive(Clone, Copy)]
pub enum Cause<'p> {
    Want(usize),
    /// An installed operator that no Subscription may replace.
    Unsubscribed,
    Requirement(&'p Requirement),
}

pub struct Need<'p> {
    pub cause: Cause<'p>,
    /// Each with the channel through which it is offered.
    pub options: Vec<(NodeId, &'p str)>,
}

pub struct Graph<'p> {
    pub problem: &'p Problem,
    pub nodes: Vec<Node<'p>>,
    /// The first `roots` must be met in any case.
    pub needs: Vec<Need<'p>>,
    pub roots: usize,
    pub seats: Vec<Seat<'p>>,
    /// Packages whose Subscription is held before its first install. No dependency may bring them.
    pub barred: HashSet<&'p str>,
    node_ids: HashMap<*const Operator, NodeId>,
    need_ids: HashMap<(Option<usize>, &'p Requirement), NeedId>,
    seat_ids: HashMap<Seat<'p>, usize>,
}

impl<'p> Graph<'p> {
    pub fn new(problem: &'p Problem) -> Result<Self, Conflict> {
        let is_absent = |want: &&Want| want.source.is_none() && want.installed.is_none();
        let mut graph = Self {
            problem,
            nodes: Vec::new(),
            needs: Vec::new(),
            roots: 0,
            seats: Vec::new(),
            barred: problem.wants.iter().filter(is_absent).map(|want| &*want.package).collect(),
            node_ids: HashMap::default(),
            need_ids: HashMap::default(),
            seat_ids: HashMap::default(),
        };
        for (at, operator) in problem.installed.iter().enumerate() {
            let node = graph.node(operator, None);
            if problem.wants.iter().all(|want| want.installed != Some(at)) {
                graph.needs.push(Need { cause: Cause::Unsubscribed, options: vec![(node, "")] });
            }
        }
        for (at, want) in problem.wants.iter().enumerate().filter(|(_, want)| !is_absent(want)) {
            let offers = offers(problem, want)?;
            let mut options: Vec<_> = offers
                .into_iter()
                .map(|(operator, channel)| (graph.node(operator, want.source), channel))
                .collect();
            // The installed operators were the first nodes.
            options.extend(want.installed.map(|node| (node, "")));
            let seat = graph.seat(Seat::Subscription(at));
            for (node, _) in &options {
                if !graph.nodes[*node].seats.contains(&seat) {
                    graph.nodes[*node].seats.push(seat);
                }
            }
            graph.needs.push(Need { cause: Cause::Want(at), options });
        }
        graph.roots = graph.needs.len();
        Ok(graph)
    }

    fn seat(&mut self, seat: Seat<'p>) -> usize {
        *self.seat_ids.entry(seat).or_insert_with(|| {
            self.seats.push(seat);
            self.seats.len() - 1
        })
    }

    fn node(&mut self, operator: &'p Operator, source: Option<usize>) -> NodeId {
        if let Some(id) = self.node_ids.get(&std::ptr::from_ref(operator)) {
            return *id;
        }
        let package = (!operator.package.is_empty()).then_some(Seat::Package(&operator.package));
        let seats = package.into_iter().chain(operator.provides.iter().map(Seat::Api));
        let seats = seats.map(|seat| self.seat(seat)).collect();
        self.node_ids.insert(operator, self.nodes.len());
        self.nodes.push(Node { operator, source, seats, needs: None });
        self.nodes.len() - 1
    }

    pub fn needs_of(&mut self, node: NodeId) -> Vec<NeedId> {
        let Node { operator, source, needs, .. } = &self.nodes[node];
        if let Some(needs) = needs {
            return needs.clone();
        }
        let (operator, source) = (*operator, *source);
        let needs: Vec<_> = operator.requires.iter().map(|it| self.need(source, it)).collect();
        self.nodes[node].needs.insert(needs).clone()
    }

    /// What is installed comes first, then the dependent's own catalog, then the others.
    fn need(&mut self, home: Option<usize>, requirement: &'p Requirement) -> NeedId {
        if let Some(id) = self.need_ids.get(&(home, requirement)) {
            return *id;
        }
        let problem = self.problem;
        let installed = problem.installed.iter().enumerate().filter(|(_, it)| requirement.is_met_by(it));
        let mut options: Vec<_> = installed.map(|(node, _)| (node, "")).collect();
        let mut seen = HashSet::default();
        for source in home.into_iter().chain((0..problem.sources.len()).filter(|it| Some(*it) != home)) {
            let mut packages = problem.sources[source].catalog.packages_for(requirement);
            packages.retain(|package| !self.barred.contains(&*package.name));
            let mut channels: Vec<_> = packages
                .into_iter()
                .flat_map(|it| it.channels.iter().map(move |channel| (it, channel)))
                .collect();
            channels.sort_by_key(|(package, channel)| channel.name != package.default_channel);
            for (package, channel) in channels {
                for operator in channel.offered().filter_map(|entry| usable(package, entry)) {
                    if seen.insert(std::ptr::from_ref(operator)) && requirement.is_met_by(operator) {
                        options.push((self.node(operator, Some(source)), &channel.name));
                    }
                }
            }
        }
        self.need_ids.insert((home, requirement), self.needs.len());
        self.needs.push(Need { cause: Cause::Requirement(requirement), options });
        self.needs.len() - 1
    }

    pub fn choice(&self, pick: &Pick) -> Option<Choice> {
        let (need, Node { operator, source, .. }) = (&self.needs[pick.need], &self.nodes[pick.node]);
        let name = |node: NodeId| self.nodes[node].operator.name.clone();
        let at = need.options.iter().position(|(node, _)| *node == pick.node)?;
        Some(Choice {
            source: (*source)?,
            package: operator.package.clone(),
            channel: need.options[at].1.to_owned(),
            bundle: operator.name.clone(),
            reason: match need.cause {
                Cause::Want(want) => Reason::Wanted(want),
                Cause::Requirement(it) => {
                    Reason::Required { by: name(pick.by?), requirement: it.to_string() }
                }
                Cause::Unsubscribed => return None,
            },
            passed_over: need.options[..at].iter().map(|(node, _)| name(*node)).collect(),
        })
    }
}

fn usable<'p>(package: &'p Package, entry: &Entry) -> Option<&'p Operator> {
    package.bundles.get(&entry.name).map(|bundle| &bundle.operator).filter(|it| it.fault.is_none())
}

/// The bundles that a Subscription could move to, each with its channel.
fn offers<'p>(problem: &'p Problem, want: &Want) -> Result<Vec<(&'p Operator, &'p str)>, Conflict> {
    let Some(source) = want.source.map(|at| &problem.sources[at]) else { return Ok(Vec::new()) };
    let lacks = |what: String, advice: String| {
        Conflict::plain(
            format!("subscription {} names {what}, which catalog {} lacks", want.name, source.name),
            advice,
        )
    };
    let package = source.catalog.packages.get(&want.package).ok_or_else(|| {
        lacks(format!("package {}", want.package), "Correct spec.name or spec.source.".to_owned())
    })?;
    let channels: Vec<&Channel> =
        package.channels.iter().filter(|it| want.channel.is_empty() || it.name == want.channel).collect();
    let Some(first) = channels.first() else {
        let names: Vec<_> = package.channels.iter().map(|it| &*it.name).collect();
        let what = format!("channel {} of package {}", want.channel, want.package);
        return Err(lacks(what, format!("Set spec.channel to one of: {}.", names.join(", "))));
    };
    if let Some(fault) = &first.fault {
        let fact = format!("channel {} of package {} cannot be used: {fault}", first.name, want.package);
        return Err(Conflict::plain(fact, format!("Have catalog {} corrected.", source.name)));
    }
    let installed = want.installed.map(|at| &problem.installed[at]);
    let mut entries: Vec<(&Entry, &str)> = Vec::new();
    for channel in &channels {
        let listed: Vec<&Entry> = match installed {
            Some(installed) => channel.offered().filter(|it| it.covers(installed)).collect(),
            None if want.starting.is_empty() => channel.offered().collect(),
            None => channel.entries.iter().filter(|it| it.name == want.starting).collect(),
        };
        entries.extend(listed.into_iter().map(|entry| (entry, &*channel.name)));
    }
    let operators = entries.iter().filter_map(|(entry, channel)| Some((usable(package, entry)?, *channel)));
    // An upgrade may have to pass through versions below the pinned ones.
    let leads_to_pin = |operator: &Operator, channel: &str| {
        let Some(pin) = &want.pin else { return true };
        let above = package.channel(channel).into_iter().flat_map(Channel::offered);
        let mut above = above.take_while(|it| it.name != operator.name).filter_map(|it| usable(package, it));
        pin.contains(&operator.version) || (installed.is_some() && above.any(|it| pin.contains(&it.version)))
    };
    let offers: Vec<_> = operators.filter(|(operator, channel)| leads_to_pin(operator, channel)).collect();
    if !offers.is_empty() || installed.is_some() {
        return Ok(offers);
    }
    let mut bundles = entries.iter().filter_map(|(entry, _)| package.bundles.get(&entry.name));
    let fault = bundles.find_map(|it| Some((&it.operator.name, it.operator.fault.as_ref()?)));
    Err(match (&want.pin, fault) {
        _ if entries.is_empty() => {
            let what = format!("{} in channel {}", want.starting, first.name);
            lacks(what, "Correct or remove spec.startingCSV.".to_owned())
        }
        (None, Some((name, fault))) => Conflict::plain(
            format!("subscription {} needs {name}, which cannot be installed: {fault}", want.name),
            "Choose another channel or starting version.".to_owned(),
        ),
        (pin, _) => {
            let range = pin.as_ref().map(ToString::to_string).unwrap_or_default();
            lacks(
                format!("version {range} in channel {}", first.name),
                "Change the pinned version.".to_owned(),
            )
        }
    })
}
