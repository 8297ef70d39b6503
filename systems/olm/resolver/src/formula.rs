//! The rules as clauses for the SAT solver.

use std::time::{Duration, Instant};

use batsat::{BasicSolver, Lit, SolverInterface, lbool};
use foldhash::{HashMap, HashSet};

use crate::graph::{Graph, NeedId, NodeId};

pub const TIME_LIMIT: Duration = Duration::from_secs(20);

/// A rule that can be switched off, to see whether a conflict rests on it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    Need(NeedId),
    Seat(usize),
}

pub enum Verdict {
    Possible,
    /// With the positions of the assumptions that are to blame.
    Impossible(Vec<usize>),
    Unknown,
}

pub struct Formula {
    solver: BasicSolver,
    chosen: Vec<Lit>,
    /// Each rule holds while its literal is assumed. Empty unless they were asked for.
    pub switches: Vec<(Rule, Lit)>,
    deadline: Instant,
}

impl Formula {
    pub fn new(graph: &mut Graph, has_switches: bool) -> Self {
        let mut needs = Vec::new();
        while needs.len() < graph.nodes.len() {
            needs.push(graph.needs_of(needs.len()));
        }
        let deadline = Instant::now() + TIME_LIMIT;
        let mut formula =
            Self { solver: BasicSolver::default(), chosen: Vec::new(), switches: Vec::new(), deadline };
        formula.solver.cb_mut().set_stop(move || Instant::now() > deadline);
        formula.chosen =
            graph.nodes.iter().map(|_| Lit::new(formula.solver.new_var(lbool::FALSE, true), true)).collect();

        let mut is_needed = Vec::new();
        for (id, need) in graph.needs.iter().enumerate() {
            let (needed, switch) = (formula.variable(), formula.switch(Rule::Need(id), has_switches));
            let options: Vec<_> = need.options.iter().map(|(node, _)| formula.chosen[*node]).collect();
            formula.add(switch, options.into_iter().chain((id >= graph.roots).then_some(!needed)));
            is_needed.push(needed);
        }
        let mut rivals = vec![Vec::new(); graph.seats.len()];
        for (node, needs) in needs.into_iter().enumerate() {
            let chosen = formula.chosen[node];
            needs.into_iter().for_each(|need| formula.add(None, [!chosen, is_needed[need]]));
            graph.nodes[node].seats.iter().for_each(|seat| rivals[*seat].push(chosen));
        }
        // Most APIs have the same rivals as their package.
        let mut seen = HashSet::default();
        for (seat, rivals) in rivals.iter().enumerate().filter(|(_, it)| it.len() > 1 && seen.insert(*it)) {
            let switch = formula.switch(Rule::Seat(seat), has_switches);
            formula.at_most_one(switch, rivals);
        }
        if !has_switches {
            formula.reserve_seats(graph, &is_needed, &rivals);
        }
        formula
    }

    /// A need that is certain fills the seats that all its options have, whichever it takes.
    /// Propagation cannot see that, and a search for it is slow in a large catalog.
    fn reserve_seats(&mut self, graph: &Graph, is_needed: &[Lit], rivals: &[Vec<Lit>]) {
        let mut open: Vec<NeedId> = (0..graph.needs.len()).collect();
        while self.solver.simplify() {
            let is_certain =
                |id: &mut NeedId| *id < graph.roots || self.solver.value_lvl_0(is_needed[*id]) == lbool::TRUE;
            let certain: Vec<_> = open.extract_if(.., is_certain).collect();
            if certain.is_empty() {
                return;
            }
            for need in certain.into_iter().map(|id| &graph.needs[id]) {
                let options: HashSet<_> = need.options.iter().map(|(node, _)| self.chosen[*node]).collect();
                let mut seats = need.options.iter().map(|(node, _)| &graph.nodes[*node].seats);
                for seat in
                    seats.next().into_iter().flatten().filter(|it| seats.clone().all(|all| all.contains(it)))
                {
                    rivals[*seat].iter().filter(|it| !options.contains(it)).for_each(|it| self.assert(!*it));
                }
            }
        }
    }

    /// One that is false unless something implies it. A guess at it would only lead to conflicts.
    fn variable(&mut self) -> Lit {
        Lit::new(self.solver.new_var(lbool::FALSE, false), true)
    }

    fn switch(&mut self, rule: Rule, is_wanted: bool) -> Option<Lit> {
        let switch = is_wanted.then(|| self.variable())?;
        self.switches.push((rule, switch));
        Some(switch)
    }

    fn add(&mut self, switch: Option<Lit>, any: impl IntoIterator<Item = Lit>) {
        self.solver.add_clause_reuse(&mut any.into_iter().chain(switch.map(|it| !it)).collect());
    }

    /// A ladder, whose each rung says that one of the rivals so far was chosen.
    fn at_most_one(&mut self, switch: Option<Lit>, rivals: &[Lit]) {
        let Some((&(mut earlier), rest)) = rivals.split_first() else { return };
        for &rival in rest {
            let rung = self.variable();
            self.add(switch, [!earlier, !rival]);
            self.add(None, [!earlier, rung]);
            self.add(None, [!rival, rung]);
            earlier = rung;
        }
    }

    pub fn chosen(&self, node: NodeId) -> Lit {
        self.chosen[node]
    }

    pub fn assert(&mut self, fact: Lit) {
        self.add(None, [fact]);
    }

    /// Tells which nodes the facts so far rule out, without any search.
    pub fn ruled_out(&mut self) -> impl Fn(NodeId) -> bool {
        self.solver.simplify();
        |node| self.solver.value_lvl_0(self.chosen[node]) == lbool::FALSE
    }

    pub fn solve(&mut self, assumptions: &[Lit]) -> Verdict {
        if Instant::now() > self.deadline {
            return Verdict::Unknown;
        }
        let result = self.solver.solve_limited(assumptions);
        if result == lbool::FALSE {
            let positions: HashMap<_, _> =
                assumptions.iter().enumerate().map(|(at, it)| (it.var(), at)).collect();
            let core = self.solver.unsat_core().iter();
            Verdict::Impossible(core.filter_map(|it| positions.get(&it.var()).copied()).collect())
        } else if result == lbool::TRUE {
            Verdict::Possible
        } else {
            Verdict::Unknown
        }
    }
}
